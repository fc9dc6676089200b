package sqlite

import (
	"context"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

// fences keeps the fence in the hub's row, which the writer reads at the start of every transaction.
type fences struct{ *db }

func (d fences) Read(ctx context.Context) (storage.Fence, error) {
	text, err := read(ctx, d.db, d.readFence)
	if err != nil {
		return storage.Fence{}, err
	}
	return storage.ParseFence(text)
}

func (d fences) Swap(ctx context.Context, old, next storage.Fence) error {
	return d.write(ctx, func(c *conn) error { return swapFence(c, d.hub, old, next) })
}

func swapFence(c *conn, hub int64, old, next storage.Fence) error {
	const sql = "UPDATE hubs SET fence = ? WHERE fence = ? AND key = ?"
	if err := c.query(sql).text(next.Text(), old.Text()).int(hub).changeOrConflict(); err != nil {
		return err
	}
	if err := raiseVersion(c); err != nil {
		return err
	}
	if next.IsOfSource() {
		return c.exec(fmt.Sprintf(createFenceTriggers, hub))
	}
	return c.exec(fmt.Sprintf(dropFenceTriggers, hub))
}

// An earlier release knows no fence, and checks the format only as it opens a hub. These triggers refuse the writes of
// such a process that has the hub open already.
const (
	refuseWrite = ` WHEN NEW.hub = %[1]d
		BEGIN SELECT RAISE(ABORT, 'the hub has moved, or is being moved; upgrade taskhub, which says where to'); END;`
	createFenceTriggers = `
		CREATE TRIGGER IF NOT EXISTS fence_%[1]d_send BEFORE INSERT ON messages` + refuseWrite + `
		CREATE TRIGGER IF NOT EXISTS fence_%[1]d_receive BEFORE UPDATE ON messages` + refuseWrite + `
		CREATE TRIGGER IF NOT EXISTS fence_%[1]d_start BEFORE INSERT ON instances` + refuseWrite + `
		CREATE TRIGGER IF NOT EXISTS fence_%[1]d_commit BEFORE UPDATE ON instances` + refuseWrite
	dropFenceTriggers = `DROP TRIGGER IF EXISTS fence_%[1]d_send; DROP TRIGGER IF EXISTS fence_%[1]d_receive;
		DROP TRIGGER IF EXISTS fence_%[1]d_start; DROP TRIGGER IF EXISTS fence_%[1]d_commit`
)

// readFence returns the text of the fence. It fails with storage.ErrNoHub if the hub was deleted.
func (d *db) readFence(c *conn) (string, error) {
	texts, err := collect(c.query("SELECT fence FROM hubs WHERE key = ?").int(d.hub), func(r row) string {
		return r.text(0)
	})
	if err != nil {
		return "", err
	}
	if len(texts) == 0 {
		return "", storage.ErrNoHub
	}
	return texts[0], nil
}

// checkHub fails if the hub was deleted, or is fenced off for this handle. A read that has found nothing calls it to
// tell such a hub from an empty one.
func (d *db) checkHub(c *conn) error {
	text, err := d.readFence(c)
	if err != nil || d.pastFence {
		return err
	}
	return storage.CheckFence(text)
}

// checkHubNowAndThen is checkHub for reads, which are too many and too quick to pay for it each time.
func (d *db) checkHubNowAndThen(c *conn) error {
	if time.Since(time.Unix(0, d.hubChecked.Load())).Abs() < recheckInterval {
		return nil
	}
	if err := d.checkHub(c); err != nil {
		return err
	}
	d.hubChecked.Store(time.Now().UnixNano())
	return nil
}
