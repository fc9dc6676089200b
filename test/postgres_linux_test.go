//go:build soak

package test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/testkit/pgtest"
)

// host is a network namespace with a link to this machine's own.
type host struct {
	t *testing.T
	// name is that of the namespace, and of the near end of its link. Gateway is the address of that end.
	name, gateway string
}

func ip(t *testing.T, args string) {
	t.Helper()
	if out, err := exec.Command("ip", strings.Fields(args)...).CombinedOutput(); err != nil {
		t.Fatalf("ip %s: %v: %s", args, err, out)
	}
}

// newHost takes its addresses from the range that is set aside for tests of networks.
func newHost(t *testing.T) host {
	subnet := fmt.Sprintf("198.18.%d.", rand.N(256))
	first := 4 * rand.N(64)
	h := host{t: t, name: "th" + ids.New()[:8], gateway: fmt.Sprint(subnet, first+1)}
	ip(t, "netns add "+h.name)
	t.Cleanup(func() { ip(t, "netns delete "+h.name) })
	ip(t, fmt.Sprintf("link add %[1]s type veth peer name uplink netns %[1]s", h.name))
	t.Cleanup(func() { ip(t, "link delete "+h.name) })
	ip(t, fmt.Sprintf("address add %s/30 dev %s", h.gateway, h.name))
	ip(t, fmt.Sprintf("-n %s address add %s%d/30 dev uplink", h.name, subnet, first+2))
	ip(t, fmt.Sprintf("-n %s link set uplink up", h.name))
	h.setLink("up")
	return h
}

// setLink takes "up" or "down". While the link is down, packets vanish, and no connection is reset.
func (h host) setLink(state string) { ip(h.t, "link set "+h.name+" "+state) }

func TestPostgresWorkersThatLoseTheNetworkRecoverByThemselves(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can make network namespaces that reach this one")
	}
	t.Parallel()
	hosts := []host{newHost(t), newHost(t), newHost(t)}
	addresses := "listen_addresses=127.0.0.1"
	for _, h := range hosts {
		addresses += "," + h.gateway
	}
	server := pgtest.NewServer(t, addresses)
	s := newShop(t, server.URL("postgres"))
	self, err := os.Executable()
	s.OK(err)
	for _, h := range hosts {
		s.env = append(s.env, "TASKHUB_STORE="+server.URLAt(fmt.Sprint(h.gateway, ":", server.Port), "postgres"))
		s.workers = append(s.workers, s.run("ip", "netns", "exec", h.name, self, "worker", "--worker-id", h.name))
	}
	s.open()
	holds := func(h host) bool { return s.hub.PartitionsByOwner()[h.name] > 0 }
	lacks := func(h host) bool { return !holds(h) }

	// The outages are shorter and longer than a call's timeout. The last takes all workers at once.
	outages := [][]host{hosts[:1], hosts[1:2], hosts[1:], hosts}
	for i, cut := range outages {
		s.Until("each has a partition", func() bool { return !slices.ContainsFunc(hosts, lacks) })
		for _, h := range cut {
			h.setLink("down")
		}
		s.Until("they have lost their partitions", func() bool { return !slices.ContainsFunc(cut, holds) })
		if len(cut) < len(hosts) {
			s.untilMoreArePaid()
		}
		time.Sleep(time.Duration(i) * 10 * time.Second)
		for _, h := range cut {
			h.setLink("up")
		}
		began := time.Now()
		s.Until("they are back", func() bool { return !slices.ContainsFunc(cut, lacks) })
		t.Logf("%d workers were back after %v", len(cut), time.Since(began).Round(time.Second))
	}
	s.audit()
}
