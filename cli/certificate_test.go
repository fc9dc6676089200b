package cli

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"os"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

// newPEMPair returns a chain of two certificates with a serial number, and its key.
func newPEMPair(t *testing.T, serial int64) pemPair {
	public, private, keyErr := ed25519.GenerateKey(nil)
	template := &x509.Certificate{SerialNumber: big.NewInt(serial)}
	signed, signErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, marshalErr := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(keyErr, signErr, marshalErr); err != nil {
		t.Fatal(err)
	}
	block := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}))
	return pemPair{chain: block + block, key: string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))}
}

func TestRenewedCertificateIsServedOnlyOnceItIsWhole(t *testing.T) {
	t.Chdir(t.TempDir())
	write := func(files pemPair) error {
		return errors.Join(
			os.WriteFile("cert.pem", []byte(files.chain), 0o600), os.WriteFile("key.pem", []byte(files.key), 0o600))
	}
	old, renewed := newPEMPair(t, 1), newPEMPair(t, 2)
	if err := write(old); err != nil {
		t.Fatal(err)
	}
	core, logs := observer.New(zap.InfoLevel)
	config, err := (&listenFlags{certFile: "cert.pem", keyFile: "key.pem"}).loadTLS(zap.New(core))
	if err != nil {
		t.Fatal(err)
	}
	serves := func(what string, changeErr error, want string) {
		t.Helper()
		for range 2 {
			served, err := config.GetCertificate(nil)
			if err := errors.Join(changeErr, err); err != nil {
				t.Fatalf("%s: %v", what, err)
			}
			if got := fmt.Sprint(served.Leaf.SerialNumber, " of ", len(served.Certificate)); got != want {
				t.Errorf("%s: it serves certificate %s, want %s", what, got, want)
			}
		}
		if n := len(logs.TakeAll()); n != 1 {
			t.Errorf("%s: %d lines were logged, want one", what, n)
		}
	}
	serves("with the old key", write(pemPair{renewed.chain, old.key}), "1 of 2")
	serves("with half a key", write(pemPair{renewed.chain, renewed.key[:50]}), "1 of 2")
	serves("with half a chain", write(pemPair{renewed.chain[:len(renewed.chain)-50], renewed.key}), "1 of 2")
	serves("without a key", os.Remove("key.pem"), "1 of 2")
	serves("with empty files", write(pemPair{}), "1 of 2")
	serves("with both", write(renewed), "2 of 2")
}
