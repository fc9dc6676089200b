package codec

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/taskhub-go/durable/internal/limit"
)

// With random nonces, AES-GCM is safe for 2³² values under one key, which a busy hub would reach within days. So no
// value is encrypted with the user's key itself. A writer derives a subkey from that key and a random salt, and takes
// a new salt long before the bound. An encrypted value is the salt, the nonce, the ciphertext and the tag.
const (
	// KeyBytes is the length of a key.
	KeyBytes  = 32
	saltBytes = 16
	// usesOfSubkey is how many values a writer encrypts before it takes a new salt.
	usesOfSubkey = 1 << 28
	// cachedSubkeys bounds the subkeys that a reader keeps for each key.
	cachedSubkeys = 256
	keyIDBytes    = 4

	// These keep apart what is derived from one key. They are part of the stored format.
	keyIDPurpose  = "taskhub key ID"
	subkeyPurpose = "taskhub AES-256-GCM"
)

var errAltered = errors.New("it has been altered or damaged; restore the store from a backup")

type salt [saltBytes]byte

// aesKey is one of the user's keys.
type aesKey struct {
	id      string
	secret  []byte
	subkeys *lru.Cache[salt, cipher.AEAD]
}

// writingSubkey is the subkey with which values are encrypted just now.
type writingSubkey struct {
	salt salt
	aead cipher.AEAD
	uses atomic.Int64
}

// aesCodec encrypts with the first of its keys.
type aesCodec struct {
	keys    []*aesKey
	writing atomic.Pointer[writingSubkey]
}

// NewAES returns a codec that encrypts with the first key, and decrypts with any. Its errors never quote a key.
func NewAES(keys [][]byte) (Codec, error) {
	if len(keys) == 0 {
		return nil, limit.Refuse("there is no key; give at least one")
	}
	c := new(aesCodec)
	for i, secret := range keys {
		if len(secret) != KeyBytes {
			return nil, limit.Refuse(fmt.Sprintf("key %d has %d bytes; use %d random ones", i+1, len(secret), KeyBytes))
		}
		key, err := newAESKey(secret)
		if err != nil {
			return nil, err
		}
		if same := c.keyWithID(key.id); same != nil && !slices.Equal(same.secret, secret) {
			return nil, limit.Refuse(fmt.Sprintf("two keys have the ID %s; make another new key", key.id))
		}
		c.keys = append(c.keys, key)
	}
	return c, nil
}

func newAESKey(secret []byte) (*aesKey, error) {
	id, err := hkdf.Key(sha256.New, secret, nil, keyIDPurpose, keyIDBytes)
	if err != nil {
		return nil, err
	}
	subkeys, _ := lru.New[salt, cipher.AEAD](cachedSubkeys) // The size is valid.
	return &aesKey{id: hex.EncodeToString(id), secret: slices.Clone(secret), subkeys: subkeys}, nil
}

func (c *aesCodec) keyWithID(id string) *aesKey {
	for _, key := range c.keys {
		if key.id == id {
			return key
		}
	}
	return nil
}

func (k *aesKey) subkey(s salt) (cipher.AEAD, error) {
	if aead, isCached := k.subkeys.Get(s); isCached {
		return aead, nil
	}
	secret, err := hkdf.Key(sha256.New, k.secret, slices.Clone(s[:]), subkeyPurpose, KeyBytes)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(secret)
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil, err
	}
	k.subkeys.Add(s, aead)
	return aead, nil
}

// useSubkey counts one use of the subkey that it returns. Writers that race may each make a new one, which is harmless.
func (c *aesCodec) useSubkey() (*writingSubkey, error) {
	current := c.writing.Load()
	if current != nil && current.uses.Add(1) < usesOfSubkey {
		return current, nil
	}
	next := new(writingSubkey)
	_, _ = rand.Read(next.salt[:]) // This never fails.
	var err error
	next.aead, err = c.keys[0].subkey(next.salt)
	if err != nil {
		return nil, err
	}
	c.writing.Store(next)
	return next, nil
}

func (c *aesCodec) Encode(data []byte) (keyID string, encoded []byte, _ error) {
	subkey, err := c.useSubkey()
	if err != nil {
		return "", nil, err
	}
	encoded = make([]byte, 0, saltBytes+len(data)+subkey.aead.Overhead())
	encoded = append(encoded, subkey.salt[:]...)
	return c.keys[0].id, subkey.aead.Seal(encoded, nil, data, nil), nil
}

func (c *aesCodec) Decode(keyID string, encoded []byte) ([]byte, error) {
	key := c.keyWithID(keyID)
	if key == nil {
		return nil, ErrNoKey
	}
	if len(encoded) < saltBytes {
		return nil, errAltered
	}
	aead, err := key.subkey(salt(encoded))
	if err != nil {
		return nil, err
	}
	data, err := aead.Open(nil, nil, encoded[saltBytes:], nil)
	if err != nil {
		return nil, errAltered
	}
	return data, nil
}
