package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"time"
)

// entryTime is the time of every entry, so that one source gives one checksum. A zip file holds no time before 1980.
var entryTime = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// pack returns an archive of the kind that the platform opens by itself, and its name.
func (p platform) pack(files []file) (name string, archive []byte, _ error) {
	var out bytes.Buffer
	if p.system == "windows" {
		err := writeZip(&out, p.folder()+"/", files)
		return p.folder() + ".zip", out.Bytes(), err
	}
	err := writeTar(&out, p.folder()+"/", files)
	return p.folder() + ".tar.gz", out.Bytes(), err
}

func writeTar(out io.Writer, folder string, files []file) error {
	compressed := gzip.NewWriter(out)
	w := tar.NewWriter(compressed)
	for _, f := range files {
		header := &tar.Header{Name: folder + f.path, Mode: int64(f.mode), Size: int64(len(f.data)), ModTime: entryTime}
		if err := w.WriteHeader(header); err != nil {
			return err
		}
		if _, err := w.Write(f.data); err != nil {
			return err
		}
	}
	return errors.Join(w.Close(), compressed.Close())
}

func writeZip(out io.Writer, folder string, files []file) error {
	w := zip.NewWriter(out)
	for _, f := range files {
		header := &zip.FileHeader{Name: folder + f.path, Method: zip.Deflate, Modified: entryTime}
		header.SetMode(f.mode)
		entry, err := w.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := entry.Write(f.data); err != nil {
			return err
		}
	}
	return w.Close()
}
