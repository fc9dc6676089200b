package move

import (
	"context"
	"fmt"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
)

// copyResults carries the results of the activities that have committed writes of their own, so that a rewind does not
// commit those again. Only a database can run such activities, and only a database needs the results.
func (p *pass) copyResults(ctx context.Context) error {
	const pageSize = 100
	kept := p.source.Hub.KeptResults
	if kept == nil {
		return nil
	}
	var last storage.KeptResult
	for {
		page, err := kept.List(ctx, last, pageSize)
		if err != nil || len(page) == 0 {
			return err
		}
		last = page[len(page)-1]
		for i := range page {
			if err := p.convertResult(ctx, &page[i]); err != nil {
				return err
			}
		}
		if p.target == nil || p.target.Hub.KeptResults == nil {
			continue
		}
		if err := p.target.Hub.KeptResults.Put(ctx, page); err != nil {
			return err
		}
	}
}

// convertResult encodes a result as the target does.
func (p *pass) convertResult(ctx context.Context, r *storage.KeptResult) error {
	if r.Unreported {
		return limit.Refuse(fmt.Sprintf("an activity of %q has committed its transaction, and its worker has "+
			"stopped before reporting that; run a worker until the instance has the result", r.Instance))
	}
	if r.Result == nil {
		return nil
	}
	text, err := p.source.Hub.Encoding.DecodeText(ctx, string(r.Result))
	if err != nil || p.target == nil {
		return err
	}
	text, err = p.target.Hub.Encoding.EncodeText(text)
	r.Result = []byte(text)
	return err
}
