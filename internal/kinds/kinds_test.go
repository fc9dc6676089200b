package kinds

import (
	"os"
	"regexp"
	"testing"

	"github.com/taskhub-go/durable/history"
)

func TestEveryKindOfPackageHistoryHasARow(t *testing.T) {
	source, err := os.ReadFile("../../history/kind.go")
	if err != nil {
		t.Fatal(err)
	}
	declared := regexp.MustCompile(` Kind = "(\w+)"`).FindAllSubmatch(source, -1)
	for _, match := range declared {
		if _, found := table[history.Kind(match[1])]; !found {
			t.Errorf("%s has no row", match[1])
		}
	}
	if len(declared) != len(table) {
		t.Errorf("%d kinds are declared, and the table has %d rows", len(declared), len(table))
	}
}

func TestRepliesAgreeWithPackageHistory(t *testing.T) {
	for kind, rules := range table {
		if rules.Reply != "" && (rules.Reply.Answers() != kind || rules.FailedReply.Answers() != kind) {
			t.Errorf("%s and %s do not both answer %s", rules.Reply, rules.FailedReply, kind)
		}
		step := Of(kind.Answers())
		if kind.Answers() != "" && kind != step.Reply && kind != step.FailedReply {
			t.Errorf("the row of %s does not name %s as a reply", kind.Answers(), kind)
		}
	}
}
