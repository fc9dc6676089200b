package dashboard

import (
	"slices"
	"strconv"
	"testing"
)

func TestPageIsFilledFromShortAndEmptyReads(t *testing.T) {
	const stored = 7
	reads := 0
	// Every other read is empty, and the rest have at most two rows.
	read := func(token string, wanted int) (rows []int, next string, _ error) {
		reads++
		at, _ := strconv.Atoi(token)
		for at < stored && len(rows) < min(wanted, 2) && reads%2 == 0 {
			rows = append(rows, at)
			at++
		}
		if at == stored {
			return rows, "", nil
		}
		return rows, strconv.Itoa(at), nil
	}

	first, next, err := fillPage("", 5, maxReadsPerPage, read)
	if err != nil || !slices.Equal(first, []int{0, 1, 2, 3, 4}) {
		t.Errorf("the first page is %v, %v", first, err)
	}
	last, next, err := fillPage(next, 5, maxReadsPerPage, read)
	if err != nil || !slices.Equal(last, []int{5, 6}) || next != "" {
		t.Errorf("the last page is %v, %q, %v", last, next, err)
	}
}

func TestFillingAPageEndsThoughNoRowComes(t *testing.T) {
	reads := 0
	_, next, err := fillPage("", 5, maxReadsPerPage, func(string, int) ([]int, string, error) {
		reads++
		return nil, "more", nil
	})
	if err != nil || next != "more" || reads != maxReadsPerPage {
		t.Errorf("got %q and %v after %d reads", next, err, reads)
	}
}
