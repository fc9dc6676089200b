package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"syscall"

	"github.com/taskhub-go/durable/internal/workload"
)

// orderVariable holds, as JSON, the one measurement that a process is to take.
const orderVariable = "BENCH_ORDER"

// An order with no contestant is to fill the race's file.
type order struct{ Race, Contestant, Path string }

// command returns a process that obeys the order. Its peak memory starts at this process's, which must therefore stay small.
func (o order) command(ctx context.Context) *exec.Cmd {
	self, err := os.Executable()
	text, _ := json.Marshal(o) // text always encodes
	cmd := exec.CommandContext(ctx, self, os.Args[1:]...)
	cmd.Env, cmd.Stderr, cmd.Err = append(os.Environ(), orderVariable+"="+string(text)), os.Stderr, errors.Join(err, cmd.Err)
	return cmd
}

func (r race) measure(ctx context.Context, contestant, folder string) (s score, _ error) {
	own, err := os.MkdirTemp(folder, "")
	if err != nil {
		return s, err
	}
	defer os.RemoveAll(own)
	o := order{r.name, contestant, filepath.Join(own, "bench.db")}
	if r.stored > 0 {
		if err := copyFile(r.storedIn(folder), o.Path); err != nil {
			return s, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, *duration+*patience)
	defer cancel()
	cmd := o.command(ctx)
	out, err := cmd.Output()
	if err != nil {
		return s, errors.Join(ctx.Err(), err)
	}
	s.peakMiB = float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
	if runtime.GOOS == "darwin" {
		s.peakMiB /= 1024 // it counts bytes
	}
	return s, json.Unmarshal(out, &s.value)
}

// copyFile syncs, so that the measurement does not pay for the copy.
func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = target.ReadFrom(source)
	return errors.Join(err, target.Sync(), target.Close())
}

// obey takes a measurement, after a warm-up that is the same for all.
func obey(ctx context.Context, text string) error {
	var o order
	if err := json.Unmarshal([]byte(text), &o); err != nil {
		return err
	}
	r := races[slices.IndexFunc(races, func(r race) bool { return r.name == o.Race })]
	if o.Contestant == "" {
		return fill(ctx, o.Path, r.stored)
	}
	engine, end, err := contestants[o.Contestant](ctx, o.Path)
	if err != nil {
		return err
	}
	if _, err := workload.Rate(1).Run(ctx, engine, *duration/3); err != nil {
		return err
	}
	if *profile != "" && o.Contestant == ours {
		f, err := os.Create(*profile)
		if err == nil {
			defer f.Close()
			err = pprof.StartCPUProfile(f)
		}
		if err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	value, err := r.Run(ctx, engine, *duration)
	return errors.Join(err, end(), json.NewEncoder(os.Stdout).Encode(value))
}
