package azure

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func TestConnectionStrings(t *testing.T) {
	const (
		shop  = "AccountName=shop;AccountKey=aGk="
		cloud = "shop https://shop.blob.core.windows.net https://shop.queue.core.windows.net " +
			"https://shop.table.core.windows.net"
	)
	for _, c := range []struct{ text, want string }{
		{"DefaultEndpointsProtocol=https;" + shop + ";EndpointSuffix=core.windows.net", cloud},
		{"\uFEFF\" accountname = shop ; ACCOUNTKEY=aGk=;\"\r\n", cloud},
		{"AccountName=shop;SharedAccessSignature=?sv=1&sig=x%3D", cloud},
		{shop + ";BlobEndpoint=https://shop.blob.core.windows.net/;FileEndpoint=x", cloud},
		{shop + ";EndpointSuffix=core.chinacloudapi.cn", strings.ReplaceAll(cloud, "windows.net", "chinacloudapi.cn")},
		{
			"BlobEndpoint=https://b/;QueueEndpoint=https://q;TableEndpoint=http://t:1/a;SharedAccessSignature=sig=x",
			" https://b https://q http://t:1/a",
		},
		{
			"UseDevelopmentStorage=true",
			"devstoreaccount1 http://127.0.0.1:10000/devstoreaccount1 http://127.0.0.1:10001/devstoreaccount1 " +
				"http://127.0.0.1:10002/devstoreaccount1",
		},
		{
			"UseDevelopmentStorage=True;DevelopmentStorageProxyUri=http://azurite;TableEndpoint=http://t",
			"devstoreaccount1 http://azurite:10000/devstoreaccount1 http://azurite:10001/devstoreaccount1 http://t",
		},
	} {
		a := must(parseConnectionString(c.text))(t)
		same(t, c.text, strings.Join([]string{a.name, a.blob, a.queue, a.table}, " "), c.want)
	}
	for text, want := range map[string]string{
		"":                                     "neither",
		"AccountName=shop;hunter2":             "part 2",
		"AccountName=shop;AccountKey=hunter2":  "not base64",
		"AccountKey=hunter22":                  "AccountName",
		"AccountName=hunter2=;AccountKey=aGk=": "AccountName",
		"UseDevelopmentStorage=hunter2":        "UseDevelopmentStorage=true",
		"AccountName=shop;SharedAccessSignature=hunter2":                            "no sig",
		"AccountName=shop;AccountKey=aGk=;SharedAccessSignature=sig=hunter2":        "both",
		"AccountName=shop;AccountKey=aGk=;EndpointSuffix=x/?hunter2":                "EndpointSuffix",
		"AccountName=shop;AccountKey=aGk=;BlobEndpoint=https://b?sig=hunter2":       "BlobEndpoint",
		"AccountName=shop;AccountKey=aGk=;BlobEndpoint=https://u:hunter2@b":         "BlobEndpoint",
		"AccountName=shop;AccountKey=hunter22;BlobEndpoint=http://127.0.0.1:1/shop": "no QueueEndpoint",
	} {
		_, err := parseConnectionString(text)
		refused(t, err, taskhub.ErrInvalid, want)
		keepsSecret(t, err.Error(), "hunter2")
	}
}

func TestAccountURLs(t *testing.T) {
	a := must(parseAccountURL("https://Shop.z7.queue.storage.azure.net/", token("")))(t)
	same(t, "blob endpoint", a.blob, "https://shop.z7.blob.storage.azure.net")
	same(t, "table endpoint", a.table, "https://shop.z7.table.storage.azure.net")
	for text, want := range map[string]string{
		"http://shop.blob.core.windows.net":              "https://NAME",
		"https://shop.blob.core.windows.net/hunter2":     "no container",
		"https://example.invalid":                        "no service",
		"https://shop.blob.core.windows.net?hunter2":     "no sig",
		"https://shop.blob.core.windows.net?sig=hunter2": "not both",
		"hunter2\x00": "https://NAME",
	} {
		_, err := parseAccountURL(text, token(""))
		refused(t, err, taskhub.ErrInvalid, want)
		keepsSecret(t, err.Error(), "hunter2")
	}
}

func keepsSecret(t testing.TB, text string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if strings.Contains(text, secret) {
			t.Errorf("%q holds a secret", text)
		}
	}
}

// token is a credential that has signed in already, or if empty cannot.
type token string

func (t token) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	if t == "" {
		return azcore.AccessToken{}, errors.New("nobody is signed in")
	}
	return azcore.AccessToken{Token: string(t), ExpiresOn: time.Now().Add(time.Hour)}, nil
}

func (b *bed) withSignature(signature string, hook azurite.Hook) storage.Store {
	s := strings.Replace(b.account.ConnectionString(), "AccountKey="+azurite.Key, "SharedAccessSignature="+signature, 1)
	return ConnectionString(s, Transport(b.account.Transport(hook)))
}

func TestEachWayOfSigningInRunsAHub(t *testing.T) {
	inBed(t, func(b *bed) {
		registerSamples(b.reg)
		url := "https://" + b.account.Host("blob")
		signature := b.account.Signature(azurite.Everything)
		via := Transport(b.account.Transport(nil))
		for _, store := range []storage.Store{
			b.withSignature(signature, nil),
			AccountURL(url, token(azurite.Token), via),
			AccountURL(url+"/?"+signature, nil, via),
		} {
			hub := must(b.open(store, taskhub.Options{}))(b)
			large := noise(0, 50_000)
			must(hub.StartWorker(b.ctx(), b.reg, nil))(b)
			b.start(hub, Waiter, "it's", large)
			ok(b, taskhub.Raise(b.ctx(), hub, "it's", Approve, "!", nil))
			same(b, "whether the result is right", b.result(hub, "it's") == large+"!", true)
			row := b.rows(b.raw(nil).instances)[0]
			keepsSecret(b, must(hub.Info(b.ctx(), nil))(b).Location+string(encode(row)), "sig=")
			ok(b, errors.Join(hub.Purge(b.ctx(), "it's", nil), hub.Delete(b.ctx(), nil)))
		}
		warnings := b.logs.FilterMessageSnippet("still being deleted")
		same(b, "warnings that the name was still being deleted", warnings.Len(), 2)
	})
}

// silence is a network that drops every packet.
type silence struct{}

func (silence) Do(req *http.Request) (*http.Response, error) {
	<-req.Context().Done()
	return nil, req.Context().Err()
}

func TestAnAccountThatCannotBeUsedSaysWhySoon(t *testing.T) {
	inBed(t, func(b *bed) {
		url := "https://" + b.account.Host("blob")
		via := Transport(b.account.Transport(nil))
		changed := func(old, text string) storage.Store {
			return ConnectionString(strings.Replace(b.account.ConnectionString(), old, text, 1), via)
		}
		alwaysBusy := func(azurite.Request, func() error) error { return errors.New("busy") }
		b.raw(nil) // The hub exists, so only the checks of opening can show a fault.
		for want, store := range map[string]storage.Store{
			"cannot reach wrong":      changed(b.account.Host("queue"), "wrong.invalid"),
			"check the account's key": changed(azurite.Key, strings.Repeat("hunter22", 11)),
			"signature or credential": b.withSignature("sv=2019-12-12&sig=hunter22", nil),
			"every permission":        b.withSignature(b.account.Signature("a"), nil),
			"Data Contributor roles":  AccountURL(url, token("hunter22"), via),
			"nobody is signed in":     AccountURL(url, token(""), via),
			"cannot reach other":      AccountURL("https://other.blob.invalid?sig=hunter22", nil, via),
			"did not answer":          AccountURL(url+"?sig=hunter22", nil, Transport(silence{})),
			"busy or down":            storeOf(b.account, alwaysBusy),
		} {
			began := time.Now()
			_, err := b.open(store, taskhub.Options{})
			refused(b, err, nil, want)
			keepsSecret(b, fmt.Sprintf("%v %+v", err, err), "hunter22", "sig=")
			if took := time.Since(began); took > openTimeout {
				b.Errorf("%q took %v", err, took)
			}
		}
	})
}

func TestAClosedPortIsNamedWithoutTheSignature(t *testing.T) {
	t.Parallel()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	// The listener holds the port, and hangs up on every caller.
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_ = conn.Close()
		}
	}()
	defer listener.Close()
	const form = "BlobEndpoint=@;QueueEndpoint=@;TableEndpoint=@;SharedAccessSignature=sig=hunter2"
	s := strings.ReplaceAll(form, "@", "http://"+listener.Addr().String())
	_, err := taskhub.Open(t.Context(), ConnectionString(s), nil)
	refused(t, err, nil, "cannot reach "+listener.Addr().String())
	keepsSecret(t, err.Error(), "hunter2")
}

// replyRewriter passes a transaction on, and then rewrites its answer as a proxy might.
type replyRewriter struct {
	azurite.Transport
	rewrite func([]byte) []byte
}

func (t replyRewriter) Do(req *http.Request) (*http.Response, error) {
	resp, err := t.Transport.Do(req)
	if err == nil && strings.HasSuffix(req.URL.Path, "/$batch") {
		body, _ := io.ReadAll(resp.Body) // The body is in memory.
		resp.Body = io.NopCloser(bytes.NewReader(t.rewrite(body)))
	}
	return resp, err
}

func TestTransactionWithADamagedAnswerIsInDoubt(t *testing.T) {
	etagLine := regexp.MustCompile(`(?mi)^ETag:[^\r\n]*`)
	inBed(t, func(b *bed) {
		b.client(nil)
		for want, rewrite := range map[string]func([]byte) []byte{
			"for 0 writes":    func([]byte) []byte { return nil },
			"without an ETag": func(body []byte) []byte { return etagLine.ReplaceAll(body, []byte("X: y")) },
		} {
			transport := replyRewriter{b.account.Transport(nil), rewrite}
			store := ConnectionString(b.account.ConnectionString(), Transport(transport))
			_, err := storagetest.Open(b.T, store, hubName).Tracking.Commit(b.ctx(), want, tracking.Change{})
			refused(b, err, nil, want)
		}
	})
}

func TestRowThatCannotBeDecodedIsListedAndWrittenAfresh(t *testing.T) {
	inBed(t, func(b *bed) {
		const Main = task.Orchestration[int, int]("Main")
		Main.Register(b.reg, func(*task.Context, int) (int, error) { return 7, nil })
		hub := b.client(nil)
		raw := b.raw(nil)
		for _, id := range []string{"a", "b"} {
			must(taskhub.Start(b.ctx(), hub, Main, 0, &taskhub.StartOptions{ID: id}))(b)
		}
		row := b.rows(raw.instances)[0]
		etag := row.etag()
		maps.DeleteFunc(row, func(name string, _ json.RawMessage) bool {
			return strings.HasPrefix(name, "odata.") || strings.HasPrefix(name, "Timestamp")
		})
		row.setText(extraColumn, "{")
		must(raw.instances.put(b.ctx(), row, etag))(b)
		var listed []string
		for in, err := range hub.List(b.ctx(), tracking.Query{}, nil) {
			ok(b, err)
			listed = append(listed, in.ID)
		}
		same(b, "listing", listed, []string{"a", "b"})
		must(hub.StartWorker(b.ctx(), b.reg, nil))(b)
		same(b, "result", must(taskhub.Find(hub, Main, "a").Result(b.ctx()))(b), 7)
	})
}

func TestALaterFormatIsRefused(t *testing.T) {
	inBed(t, func(b *bed) {
		h := b.raw(nil)
		row := h.leaseRow(storage.Lease{}, identity{ID: "x", Format: storage.LatestFormat + 1})
		row.setText("PartitionKey", emptyKey)
		must(h.partitions.transact(b.ctx(), []write{upsert(row)}))(b)
		_, err := b.open(storeOf(b.account, readOnly(b)), taskhub.Options{})
		refused(b, err, nil, "newer release")
	})
}

func TestAnOutageIsRiddenOutWithBackOff(t *testing.T) {
	inBed(t, func(b *bed) {
		registerSamples(b.reg)
		var down atomic.Bool
		var refusals atomic.Int64
		signature := b.account.Signature(azurite.Everything)
		worker := must(b.open(b.withSignature(signature, func(r azurite.Request, do func() error) error {
			if r.Op == "queue delete" && refusals.Load() == 0 {
				down.Store(true) // This is in the middle of a checkpoint.
			}
			if !down.Load() {
				return do()
			}
			count := refusals.Add(1)
			if count%2 == 0 && !r.Write {
				_ = do()
			}
			return errors.New("down")
		}), taskhub.Options{}))(b)
		client := b.client(nil)
		for i := range 10 {
			b.start(client, Sequence, fmt.Sprint(i), "Tokyo")
		}
		must(worker.StartWorker(b.ctx(), b.reg, nil))(b)
		time.Sleep(2 * time.Minute)
		before := refusals.Load()
		time.Sleep(time.Minute)
		if n := refusals.Load() - before; n == 0 || n > 300 {
			b.Errorf("it made %d requests in the third minute", n)
		}
		down.Store(false)
		for i := range 10 {
			same(b, "result", b.result(client, fmt.Sprint(i)), greetings)
		}
		for _, e := range b.logs.All() {
			keepsSecret(b, fmt.Sprint(e.Message, e.ContextMap()), "sig=", "Tokyo")
		}
	})
}

func greetOnce(ctx *task.Context, s string) (string, error) { return Greet.Call(ctx, s).Await() }

func TestRequestsThatHangCostNoLockOrLease(t *testing.T) {
	inBed(t, func(b *bed) {
		var runs, updates, renewals atomic.Int64
		Greet.Register(b.reg, func(context.Context, string) (string, error) {
			runs.Add(1)
			time.Sleep(time.Minute)
			return "", nil
		})
		Sequence.Register(b.reg, greetOnce)
		hub := b.client(func(r azurite.Request, do func() error) error {
			hangs := false
			switch {
			case r.Op == "queue update":
				hangs = updates.Add(1) == 1
			case r.Op == "table put" && r.Resource == "ordershubpartitions":
				hangs = renewals.Add(1) == 6
			}
			if hangs {
				<-r.Done
				return errors.New("no answer")
			}
			return do()
		})
		must(hub.StartWorker(b.ctx(), b.reg, nil))(b)
		for i := range 10 {
			time.Sleep(time.Second)
			b.start(hub, Sequence, fmt.Sprint(i), "")
		}
		other := must(b.open(storeOf(b.account, nil), taskhub.Options{MaxPollInterval: time.Second}))(b)
		must(other.StartWorker(b.ctx(), b.reg, nil))(b)
		b.awaitEmptyQueues()
		same(b, "runs", runs.Load(), 10)
		same(b, "leases that ran out", b.logs.FilterMessageSnippet("not renewed").Len(), 0)
	})
}

func TestAStartThatFailedLeavesNothingAfterAPurge(t *testing.T) {
	inBed(t, func(b *bed) {
		hub := b.client(nil)
		for _, again := range []bool{false, true} {
			dying := b.client(func(r azurite.Request, do func() error) error {
				if r.Op == "queue send" {
					return errors.New("dead")
				}
				return do()
			})
			_, err := taskhub.Start(b.ctx(), dying, Waiter, noise(0, 50_000), &taskhub.StartOptions{ID: "a"})
			refused(b, err, nil, "503")
			time.Sleep(time.Minute)
			if again {
				b.start(hub, Waiter, "a", "")
				ok(b, errors.Join(hub.Terminate(b.ctx(), "a", "", nil), hub.Purge(b.ctx(), "a", nil)))
			} else {
				refused(b, hub.Purge(b.ctx(), "a", nil), taskhub.ErrNotFound)
			}
			b.wantEmpty()
		}
	})
}

func TestDuplicatedMessagesTakeEffectOnce(t *testing.T) {
	inBed(t, func(b *bed) {
		registerSamples(b.reg)
		b.account.SetFaults(azurite.Faults{Pages: true, Reorder: true, Duplicate: true})
		hub := b.worker()
		b.start(hub, Sequence, "a", "Tokyo")
		b.start(hub, Waiter, "b", "")
		ok(b, taskhub.Raise(b.ctx(), hub, "b", "Other", "", nil))
		b.awaitEmptyQueues()
		ok(b, taskhub.Raise(b.ctx(), hub, "b", Approve, "!", nil))
		same(b, "results", b.result(hub, "a")+b.result(hub, "b"), greetings+"!")
		b.awaitEmptyQueues()
		counts := map[history.Kind]int{}
		for _, id := range []string{"a", "b"} {
			for e, err := range hub.History(b.ctx(), id, nil) {
				ok(b, err)
				counts[e.Kind]++
			}
		}
		same(b, "starts", counts[history.ExecutionStarted], 2)
		same(b, "results", counts[history.TaskCompleted], 3)
		same(b, "events", counts[history.EventRaised], 2)
		must(hub.PurgeAll(b.ctx(), tracking.Query{}, nil))(b)
		b.wantEmpty()
	})
}

// The worker that lacks the code polls just ahead of the one that has it.
func TestActivityFindsTheWorkerThatHasIt(t *testing.T) {
	inBed(t, func(b *bed) {
		Sequence.Register(b.reg, greetOnce)
		hub := b.worker()
		time.Sleep(time.Millisecond)
		b.reg = task.NewRegistry()
		Sequence.Register(b.reg, greetOnce)
		Greet.Register(b.reg, func(_ context.Context, s string) (string, error) { return s, nil })
		var ready atomic.Bool
		other := faulty.Store(storeOf(b.account, nil), func(c faulty.Call, do func() error) error {
			if c.Op == "Queues.Receive" && !ready.Load() {
				return nil // This worker sees nothing until the other one polls at its idle rate.
			}
			return do()
		})
		must(must(b.open(other, taskhub.Options{}))(b).StartWorker(b.ctx(), b.reg, nil))(b)
		b.start(hub, Sequence, "a", "Tokyo")
		time.Sleep(3 * time.Minute)
		ready.Store(true)
		same(b, "result", b.result(hub, "a"), "Tokyo")
	})
}
