package cli

import (
	"crypto/tls"
	"encoding/pem"
	"errors"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"
)

// certificate is a server's certificate and key, as their files last had them in working order.
//
// Each handshake reads the files by name, which costs little beside the handshake itself. That sees every way of
// renewing them, also Kubernetes' swap of a link to their folder.
type certificate struct {
	certFile, keyFile string
	log               *zap.Logger
	current           atomic.Pointer[tls.Certificate]

	mu sync.Mutex
	// lastRead keeps each content of the files from being parsed and logged twice.
	lastRead pemPair
}

// pemPair is the content of a certificate's files.
type pemPair struct{ chain, key string }

func loadCertificate(certFile, keyFile string, log *zap.Logger) (*certificate, error) {
	c := &certificate{certFile: certFile, keyFile: keyFile, log: log}
	files, err := c.readFiles()
	if err != nil {
		return nil, err
	}
	pair, err := files.parse()
	if err != nil {
		return nil, err
	}
	c.lastRead = files
	c.current.Store(pair)
	return c, nil
}

// get is a [tls.Config.GetCertificate]. No handshake waits for another's read, so a slow disk holds up only one.
func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if c.mu.TryLock() {
		defer c.mu.Unlock()
		c.renew()
	}
	return c.current.Load(), nil
}

// renew takes up the files if they have changed and hold a whole pair. The caller holds c.mu.
func (c *certificate) renew() {
	files, err := c.readFiles()
	if files == c.lastRead {
		return
	}
	c.lastRead = files
	var pair *tls.Certificate
	if err == nil {
		pair, err = files.parse()
	}
	if err == nil && files.isChainCutOff() {
		err = errors.New("the chain ends in the middle of a certificate")
	}
	if err != nil {
		c.log.Warn("keeping the old certificate until --tls-cert and --tls-key hold a whole pair", zap.Error(err))
		return
	}
	c.current.Store(pair)
	c.log.Info("serving a renewed certificate", zap.String("file", c.certFile))
}

func (c *certificate) readFiles() (pemPair, error) {
	chain, chainErr := os.ReadFile(c.certFile)
	key, keyErr := os.ReadFile(c.keyFile)
	return pemPair{chain: string(chain), key: string(key)}, errors.Join(chainErr, keyErr)
}

// parse fails unless the key belongs to the chain's first certificate.
func (p pemPair) parse() (*tls.Certificate, error) {
	pair, err := tls.X509KeyPair([]byte(p.chain), []byte(p.key))
	return &pair, err
}

// isChainCutOff finds the half-written certificate that parse would pass over, and without which clients may not trust
// the chain.
func (p pemPair) isChainCutOff() bool {
	block, rest := pem.Decode([]byte(p.chain))
	for block != nil {
		block, rest = pem.Decode(rest)
	}
	return strings.Contains(string(rest), "-----BEGIN")
}
