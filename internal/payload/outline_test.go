package payload

import "testing"

func TestOutlineResemblesOnlyTheSameValueInAnotherType(t *testing.T) {
	for _, c := range []struct {
		a, b string
		want bool
	}{
		{`{"Order":"B"}`, `{"Order":"B","Currency":"EUR"}`, true},
		{`"B"`, `{"Order":"B","Currency":"EUR"}`, true},
		{`{"Order":"B"}`, `{"ID":"B"}`, true},
		{`[{"N":1},{"N":2}]`, `[{"N":1,"Tax":0},{"N":2,"Tax":5}]`, true},
		{`not JSON`, `not JSON`, true},
		{`"B"`, `"C"`, false},
		{`{"Order":"B"}`, `{"Order":"C","Previous":"B"}`, false},
		{`{"From":"A","To":"B"}`, `{"From":"B","To":"A"}`, false},
		{`[1,2]`, `[1,2,3]`, false},
		{`[1,23]`, `[12,3]`, false},
		{`{"Order":"B","Fee":1}`, `{"Order":"B","Tip":2}`, false},
		{`[1`, `[1]`, false},
	} {
		a, b := OutlineOf(c.a), OutlineOf(c.b)
		if a.Resembles(b) != c.want || b.Resembles(a) != c.want {
			t.Errorf("%s resembles %s: want %v", c.a, c.b, c.want)
		}
	}
}
