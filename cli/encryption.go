package cli

import (
	"encoding/base64"
	"regexp"
	"strings"

	"github.com/spf13/pflag"

	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/taskhub"
)

// encryptionKey finds a key in the text of an error, as when it was taken for an argument. Its group is the
// character before the key.
var encryptionKey = regexp.MustCompile(`(^|[^A-Za-z0-9+/])[A-Za-z0-9+/]{43}=`)

// keysValue is the value of --encryption-key. It takes any text, since the flag parser quotes a value that it refuses.
type keysValue struct {
	text  string
	isSet bool
}

func (v *keysValue) Type() string   { return "KEYS" }
func (v *keysValue) String() string { return "" }

func (v *keysValue) Set(text string) error {
	v.text = text
	v.isSet = true
	return nil
}

func (a *app) addEncryptionFlag(flags *pflag.FlagSet) {
	flags.Var(&a.keys, "encryption-key", "encrypt payloads with the first of these `KEYS`, and read with any: "+
		"each is 32 bytes in base64, with commas between; best given as TASKHUB_ENCRYPTION_KEY")
}

// codec returns that of the flag or of the program, or nil. Its errors never quote a key.
func (a *app) codec() (taskhub.Codec, error) {
	if !a.keys.isSet {
		return a.options.Codec, nil
	}
	if a.options.Codec != nil {
		return nil, refusef("this program has a codec of its own; leave out --encryption-key and its variable")
	}
	var keys [][]byte
	for text := range strings.SplitSeq(a.keys.text, ",") {
		key, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text))
		if err != nil || len(key) != codec.KeyBytes {
			const format = "key %d of --encryption-key or its variable is not %d bytes in base64; " +
				"make one with 'openssl rand -base64 32'"
			return nil, refusef(format, len(keys)+1, codec.KeyBytes)
		}
		keys = append(keys, key)
	}
	return taskhub.Encrypt(keys...)
}
