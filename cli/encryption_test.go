package cli

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/task"
)

// keyWithSecret is 32 bytes in base64. The shell fails a test whose output holds its first letters.
var keyWithSecret = "hunter2" + strings.Repeat("A", 36) + "="

func TestEncryptionKeyEncryptsAndIsNeverShown(t *testing.T) {
	inShell(t, func(s *shell) {
		newKey := base64.StdEncoding.EncodeToString([]byte(strings.Repeat("n", 32)))
		s.env["TASKHUB_ENCRYPTION_KEY"] = keyWithSecret
		s.run("hub|create", 0)
		s.run(`start|Hello|"Ada"|--id|a`, 0)
		s.run("status|a", 0, "Ada")
		s.run("export", 0, "Ada")
		s.run("status|--help", 0, "--encryption-key KEYS")
		s.run("status|a|--encryption-key|"+newKey+", "+keyWithSecret, 0, "Ada")

		delete(s.env, "TASKHUB_ENCRYPTION_KEY")
		for _, line := range []string{"status|a", "status|a|--json", "export"} {
			s.run(line, 0, "(encrypted with key ")
		}
		s.run(`start|Hello|"Bob"`, exitFailed, "the hub is encrypted", "TASKHUB_ENCRYPTION_KEY")
		s.run("worker|--samples", exitFailed, "the hub is encrypted")
		s.run("terminate|a|--reason|stuck", 0)
		s.run("list", 0, "Terminated")
		s.run("history|a", 0, "(encrypted with key ")
		s.run("purge|a", 0)
		s.run("status|a", exitFailed)
	})
}

func TestEncryptionKeyThatIsWrongIsRefusedWithoutAQuote(t *testing.T) {
	inShell(t, func(s *shell) {
		for _, keys := range []string{"", "hunter2", keyWithSecret + ",", keyWithSecret + ",hunter22"} {
			s.run("hub|create|--encryption-key="+keys, exitUsage, "is not 32 bytes in base64")
		}
		s.run("hub|create|--encryption-key|"+keyWithSecret+"|"+keyWithSecret, exitUsage)
		s.run("list", exitFailed, "does not exist")
	})
}

func TestWaitWithoutTheKeyPrintsNoPlaceholderAsTheResult(t *testing.T) {
	inShell(t, func(s *shell) {
		key := base64.StdEncoding.EncodeToString(make([]byte, 32))
		s.workerOf(task.NewRegistry(), "--samples", "--encryption-key", key)
		s.run(`start|Hello|"Ada"|--id|a|--wait|--encryption-key|`+key, 0, "Ada")
		if got := s.run("wait|a", exitFailed, "has completed", "TASKHUB_ENCRYPTION_KEY"); got != "" {
			s.Errorf("the command has printed %q", got)
		}
	})
}
