package postgres

import (
	"context"

	"github.com/taskhub-go/durable/internal/storage"
)

// keptResults is the table results, which activity.go writes.
type keptResults struct{ *db }

func (d keptResults) List(ctx context.Context, after storage.KeptResult, limit int) ([]storage.KeptResult, error) {
	const sql = `SELECT instance, key, result, EXISTS (SELECT FROM $hub.messages m WHERE m.key = page.item) FROM (
			SELECT *, sum(length(result))
				OVER (ORDER BY instance, key ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
			FROM $hub.results WHERE (instance, key) > ($1::bytea, $2::bytea) ORDER BY instance, key LIMIT $3::int
		) page WHERE coalesce(bytes_before, 0) < $4::int ORDER BY instance, key`
	type resultRow struct {
		instance, key, result []byte
		hasItem               bool
	}
	list := query(sql, []byte(after.Instance), []byte(after.Key), limit, batchBytes)
	found, err := collect(ctx, d, reading.large(), list, func(r *resultRow) []any {
		return []any{&r.instance, &r.key, &r.result, &r.hasItem}
	})
	results := make([]storage.KeptResult, len(found))
	for i, r := range found {
		results[i] = storage.KeptResult{
			Instance:   string(r.instance),
			Key:        string(r.key),
			Result:     r.result,
			Unreported: r.hasItem,
		}
	}
	return results, err
}

func (d keptResults) Put(ctx context.Context, results []storage.KeptResult) error {
	const sql = `INSERT INTO $hub.results (item, instance, key, result)
		SELECT 0, * FROM unnest($1::bytea[], $2::bytea[], $3::bytea[]) ON CONFLICT DO NOTHING`
	var instances, keys, texts [][]byte
	for _, r := range results {
		instances = append(instances, []byte(r.Instance))
		keys = append(keys, []byte(r.Key))
		texts = append(texts, r.Result)
	}
	return d.run(ctx, writing.large(), query(sql, instances, keys, texts))
}
