package cli

import (
	"strings"
	"testing"
)

func TestHubMove(t *testing.T) {
	inShell(t, func(s *shell) {
		s.run("hub|move|--to|new.db", 1, "does not exist", "check --store")
		s.run("hub|create", 0)
		s.run(`start|Hello|"Ada"|--id|a`, 0)
		s.run("hub|move", 2, "give --to, --to-hub or both")
		s.run("hub|move|--to|new.db|--force", 2, "only for an undo")
		s.run("hub|move|--to|new.db|--partitions|65", 2, "partition")
		s.run("hub|move|--to|sqlite://new.db", 2, "--to takes a SQLite file by its path")
		s.run("hub|move|--to|missing/new.db|--dry-run", 2, "create its folder")
		s.run("hub|move|--to|shop:hunter2@db:5432/shop", 2, "begin it with postgres://")
		s.run("list|--store|postgress://shop:hunter2@db/shop", 2, "no known store")
		s.run("hub|move|--to|new.db|--undo", 0, "no move to undo")
		s.run("hub|move|--to|new.db|--dry-run", 0, "1 (1 live)", "has changed nothing")
		s.run("hub|info|--store|new.db", 1, "does not exist")

		got := s.run("hub|move|--to|new.db|--partitions|9|--json", 0, "Checking", "Copying: 2/2", "Verifying: 1/1")
		if !strings.Contains(got, `"partitions":9,"wasCopied":false,"instances":1,"live":1`) {
			s.Errorf("the move has printed %s", got)
		}
		s.run("hub|move|--to|new.db", 0, "An earlier run has copied the hub")
		s.run("hub|move|--to|new.db|--partitions|8", 2, "with 9 partitions")
		s.run("hub|move|--to|new.db|--undo", 2, "too late")
		for _, line := range []string{"status|a", "hub|create", "worker|--samples"} {
			s.run(line, 1, "the hub has moved", "new.db")
		}
		s.run("status|a|--store|new.db", 0, "Pending")

		s.run("hub|delete|--yes", 0, "Deleted hub")
		s.run("hub|move|--store|new.db|--to|taskhub.db", 0, "The hub has moved")
		s.worker()
		s.run("wait|a", 0, "Ada")
		s.run("hub|move|--to-hub|next", 2, "live workers: w1")
	})
}
