package worker

import (
	"slices"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

func TestVerdictsOnASeriesOfLooks(t *testing.T) {
	// A look is a letter for the state that it finds, or "x" if it fails. The looks are a second apart.
	states := map[rune]storage.SignState{
		'a': storage.Alive, 'c': storage.Disconnected, 'm': storage.Missing, 'd': storage.Dead, 'o': storage.Outdated,
	}
	letters := map[verdict]byte{leaveAlone: '.', takePartitions: 'P', takeEverything: 'E', removeSign: 'R'}
	for name, c := range map[string]struct {
		looks, want string
		stepwise    bool
	}{
		"alive":                          {looks: "aaaaaaaaaaaa", want: "............"},
		"dead":                           {looks: "ad", want: ".E"},
		"killed elsewhere":               {looks: "cccccccccc", want: "....P....R"},
		"killed elsewhere, stepwise":     {looks: "cccccccccc", want: ".........R", stepwise: true},
		"replaced":                       {looks: "mmmmm", want: "....E"},
		"replaced before it was reaped":  {looks: "ccccccm", want: "....P.E"},
		"a neighbour in a container":     {looks: "ammmmmm", want: ".....P."},
		"connects again in time":         {looks: "ccccacccca", want: ".........."},
		"cut off twice":                  {looks: "cccccaccccc", want: "....P.....P"},
		"the observer is cut off too":    {looks: "mmmmxmmmmm", want: ".........E"},
		"the server has been restarted":  {looks: "aoooooooooo", want: "..........R"},
		"restarted while it is in doubt": {looks: "mmmmo", want: "....."},
	} {
		j := judge{sharingIsHarmless: !c.stepwise, patience: 8 * time.Second}
		seen := observations{}
		now := time.Unix(0, 0)
		got := slices.Repeat([]byte{'.'}, len(c.looks))
		for i, look := range c.looks {
			now = now.Add(time.Second)
			if look == 'x' {
				seen.restartDoubts()
				continue
			}
			seen.add(map[storage.Sign]storage.SignState{1: states[look]}, now)
			v := j.verdictOn(seen[1], now)
			if v == takePartitions {
				seen.notePartitionsTaken(1)
			}
			got[i] = letters[v]
		}
		if string(got) != c.want {
			t.Errorf("%s: the looks %s have given %s, want %s", name, c.looks, got, c.want)
		}
	}
}
