//go:build unix

package test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/testkit/world"
)

const alertRules = "../deploy/prometheus/alerts.yaml"

// prometheusProgram finds prometheus or promtool, where make has unpacked it or on the path.
func prometheusProgram(t *testing.T, name string) string {
	unpacked, err := filepath.Abs("../bin/prometheus/usr/bin/" + name)
	if err != nil {
		t.Fatal(err)
	}
	for _, candidate := range []string{unpacked, name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	t.Skipf("%s is missing; install Prometheus, or on Debian run make prometheus", name)
	return ""
}

func TestAlertRulesPassPromtool(t *testing.T) {
	t.Parallel()
	promtool := prometheusProgram(t, "promtool")
	for _, args := range [][]string{
		{"check", "rules", alertRules},
		{"test", "rules", "../deploy/prometheus/alerts_test.yaml"},
	} {
		if out, err := exec.CommandContext(t.Context(), promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, out)
		}
	}
}

// prometheus is a running server.
type prometheus struct {
	*site
	address string
}

// startPrometheus has a server scrape a worker with its token and over TLS, and evaluate the alert rules.
func (s *site) startPrometheus(program string, worker *child) prometheus {
	rules, err := filepath.Abs(alertRules)
	s.OK(err)
	config := fmt.Sprintf(`
global: {scrape_interval: 1s, evaluation_interval: 200ms}
rule_files: [%q]
scrape_configs:
  - job_name: taskhub
    scheme: https
    authorization: {credentials: secret}
    tls_config: {ca_file: tls/ca.crt, server_name: scaler.taskhub.svc}
    static_configs: [{targets: [%q]}]
`, rules, s.served(worker, "HTTP"))
	s.OK(os.WriteFile(filepath.Join(s.dir, "prometheus.yaml"), []byte(config), 0o600))
	process := s.run(program,
		"--config.file=prometheus.yaml", "--storage.tsdb.path=samples", "--web.listen-address=127.0.0.1:0")
	s.Until("Prometheus is ready", func() bool {
		return strings.Contains(process.logged(), "Server is ready") || process.ended()
	})
	found := regexp.MustCompile(`"Listening on" address=(\S+)`).FindStringSubmatch(process.logged())
	if found == nil {
		s.Fatal("Prometheus has not logged its address")
	}
	return prometheus{s, found[1]}
}

// values returns a label of each series that a query finds, in order.
func (p prometheus) values(query, label string) []string {
	reply := p.getURL("http://" + p.address + "/api/v1/query?query=" + url.QueryEscape(query))
	var answer struct {
		Data struct {
			Result []struct{ Metric map[string]string }
		}
	}
	p.OK(json.Unmarshal([]byte(strings.TrimPrefix(reply, "200 OK ")), &answer))
	values := []string{}
	for _, series := range answer.Data.Result {
		values = append(values, series.Metric[label])
	}
	slices.Sort(values)
	return values
}

// Prometheus waits five seconds before its first scrape, which is most of this test's time.
func TestFirstDeadLetterFiresItsAlertsInPrometheus(t *testing.T) {
	t.Parallel()
	program := prometheusProgram(t, "prometheus")
	s := newSite(t)
	s.makeCertificate(nil)
	worker := s.spawn("worker", "--http=127.0.0.1:0", "--token=secret",
		"--tls-cert=tls/tls.crt", "--tls-key=tls/tls.key")
	s.Until("the worker has started", worker.hasStarted)
	p := s.startPrometheus(program, worker)

	rules, err := os.ReadFile(alertRules)
	s.OK(err)
	s.Until("the worker is scraped", func() bool { return len(p.values("taskhub_instance_stalled", "hub")) > 0 })
	selectors := regexp.MustCompile(`taskhub_\w+(\{.*?\})?`).FindAllString(string(rules), -1)
	for _, selector := range selectors {
		world.Same(t, "hubs with "+selector, p.values("count by (hub) ("+selector+")", "hub"), []string{"taskhub"})
	}
	s.Mentions(fmt.Sprint(selectors), "dead_letters_total")
	world.Same(t, "alerts of a healthy hub", p.values("ALERTS", "alertname"), []string{})

	_, err = s.RawHub().Queues.Send(s.Ctx(), []storage.Outgoing{{Queue: storage.WorkItems, Body: []byte("{")}})
	s.OK(err)
	firing := func() []string { return p.values(`ALERTS{alertstate="firing"}`, "alertname") }
	s.Until("two alerts fire", func() bool { return len(firing()) >= 2 })
	world.Same(t, "alerts", firing(), []string{"TaskhubDeadLettersWaiting", "TaskhubNewDeadLetter"})
}
