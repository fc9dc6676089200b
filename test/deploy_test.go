//go:build unix

package test

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/taskhub-go/durable/history"
	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/tracking"
)

// manifest has what the test reads of a Deployment, a ScaledObject, a TriggerAuthentication and the Kustomization.
type manifest struct {
	Kind     string
	Metadata struct{ Name string }
	Spec     struct {
		Template   struct{ Spec podSpec }
		Target     struct{ Name string } `yaml:"scaleTargetRef"`
		Most       int                   `yaml:"maxReplicaCount"`
		Triggers   []trigger
		Parameters []struct{ Parameter, Name, Key string } `yaml:"secretTargetRef"`
	}
	Secrets []struct {
		Name  string
		Files []string
	} `yaml:"secretGenerator"`
}

type podSpec struct {
	Grace      int         `yaml:"terminationGracePeriodSeconds"`
	Init       []container `yaml:"initContainers"`
	Containers []container
	Volumes    []struct {
		Name   string
		Secret struct {
			Name string `yaml:"secretName"`
		}
	}
}

type trigger struct {
	Metadata       map[string]string
	Authentication struct{ Name string } `yaml:"authenticationRef"`
}

type container struct {
	Args  []string
	Ports []struct {
		Name string
		Port int `yaml:"containerPort"`
	}
	Mounts []struct {
		Name    string
		Path    string `yaml:"mountPath"`
		SubPath string `yaml:"subPath"`
	} `yaml:"volumeMounts"`
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
}

type probe struct {
	Get struct{ Path, Port, Scheme string } `yaml:"httpGet"`
}

// flag returns the value of one of the arguments.
func (c container) flag(name string) string {
	for _, arg := range c.Args {
		if value, found := strings.CutPrefix(arg, "--"+name+"="); found {
			return value
		}
	}
	return ""
}

// manifests returns the manifests in deploy/kubernetes, by kind and name.
func (s *site) manifests() map[string]manifest {
	all := map[string]manifest{}
	paths, err := filepath.Glob("../deploy/kubernetes/*.yaml")
	s.OK(err)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		s.OK(err)
		for dec := yaml.NewDecoder(bytes.NewReader(text)); ; {
			var m manifest
			if err = dec.Decode(&m); errors.Is(err, io.EOF) {
				break
			}
			s.OK(err)
			all[m.Kind+"/"+m.Metadata.Name] = m
		}
	}
	return all
}

func (s *site) secretFolder(name string) string { return filepath.Join(s.dir, name+".secret") }

// makeCertificate runs the script that makes or renews the certificate, and then has each generated secret appear in
// its folder. Like the kubelet, it swaps a link to a new folder.
func (s *site) makeCertificate(all map[string]manifest) {
	s.Helper()
	script, err := filepath.Abs("../deploy/kubernetes/make-certificate.sh")
	s.OK(err)
	world.Same(s, "exit status of the script", s.exitCode(s.run(script)), 0)
	for _, secret := range all["Kustomization/"].Secrets {
		version, err := os.MkdirTemp(s.dir, "secret")
		s.OK(err)
		for _, file := range secret.Files {
			content, err := os.ReadFile(filepath.Join(s.dir, file))
			s.OK(err)
			s.OK(os.WriteFile(filepath.Join(version, filepath.Base(file)), content, 0o600))
		}
		s.OK(os.Symlink(version, version+".link"))
		s.OK(os.Rename(version+".link", s.secretFolder(secret.Name)))
	}
}

// mounted returns an argument with each path in a volume replaced by that of the secret's folder.
func (s *site) mounted(pod podSpec, c container, arg string) string {
	for _, mount := range c.Mounts {
		world.Same(s, "the subPath, which would hide a renewal", mount.SubPath, "")
		for _, volume := range pod.Volumes {
			if volume.Name == mount.Name {
				arg = strings.Replace(arg, "="+mount.Path+"/", "="+s.secretFolder(volume.Secret.Name)+"/", 1)
			}
		}
	}
	return arg
}

// pod runs a container's arguments, but on loopback.
func (s *site) pod(pod podSpec, c container) *child {
	var args []string
	for _, arg := range c.Args {
		args = append(args, s.mounted(pod, c, arg))
	}
	for _, p := range c.Ports {
		world.Same(s, "--"+p.Name, c.flag(p.Name), fmt.Sprint(":", p.Port))
		args = append(args, "--"+p.Name+"=127.0.0.1:0")
	}
	return s.run(s.stock(), args...)
}

// served waits for a process to log the address of gRPC or HTTP.
func (s *site) served(c *child, protocol string) string {
	var found []string
	s.Until("it serves "+protocol, func() bool {
		found = regexp.MustCompile(`serving ` + protocol + `.*?(127\.0\.0\.1:\d+)`).FindStringSubmatch(c.logged())
		return found != nil || c.ended()
	})
	if found == nil {
		s.Fatal("the process has ended")
	}
	return found[1]
}

// get returns the status and the body.
func (s *site) get(scheme string, c *child, path string) string {
	return s.getURL(scheme + "://" + s.served(c, "HTTP") + path)
}

// getURL is like get. Like the kubelet, it verifies no certificate.
func (s *site) getURL(url string) string {
	r, err := http.NewRequestWithContext(s.Ctx(), http.MethodGet, url, nil)
	s.OK(err)
	r.Close = true
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	reply, err := client.Do(r)
	s.OK(err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	s.OK(err)
	return reply.Status + " " + string(body)
}

func (s *site) probes(running *child, c container) {
	for _, p := range []probe{c.Liveness, c.Readiness} {
		reply := s.get(cmp.Or(p.Get.Scheme, "HTTP"), running, p.Get.Path)
		world.Same(s, "probe of "+p.Get.Path, p.Get.Port+" "+reply, "http 200 OK ok\n")
	}
}

// connect reaches the scaler as KEDA does for a trigger: over TLS if it is given a caCert, and by the trigger's name
// for the scaler.
func (s *site) connect(all map[string]manifest, t trigger, scaler *child) pb.ExternalScalerClient {
	transport := insecure.NewCredentials()
	for _, p := range all["TriggerAuthentication/"+t.Authentication.Name].Spec.Parameters {
		world.Same(s, "the parameter", p.Parameter, "caCert")
		authority, err := os.ReadFile(filepath.Join(s.secretFolder(p.Name), p.Key))
		s.OK(err)
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(authority)
		transport = credentials.NewTLS(&tls.Config{RootCAs: roots})
	}
	conn, err := grpc.NewClient(s.served(scaler, "gRPC"),
		grpc.WithTransportCredentials(transport), grpc.WithAuthority(t.Metadata["scalerAddress"]))
	s.OK(err)
	s.Cleanup(func() { s.OK(conn.Close()) })
	return pb.NewExternalScalerClient(conn)
}

// serialNumber returns that of the certificate which a process serves for gRPC or HTTP.
func (s *site) serialNumber(c *child, protocol string) string {
	dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true, NextProtos: []string{"h2"}}}
	conn, err := dialer.DialContext(s.Ctx(), "tcp", s.served(c, protocol))
	s.OK(err)
	defer conn.Close()
	return conn.(*tls.Conn).ConnectionState().PeerCertificates[0].SerialNumber.String()
}

// scaled is a deployment under KEDA, with its waits of minutes cut to a second.
type scaled struct {
	*site
	container
	spec       podSpec
	scaler     pb.ExternalScalerClient
	ref        *pb.ScaledObjectRef
	most, peak int
	pushed     atomic.Bool
	pods, gone []*child
	needed     time.Time // when all the pods last were
}

func (s *site) scaled(all map[string]manifest, name string, process *child) *scaled {
	object := all["ScaledObject/"+name].Spec
	scaler := s.connect(all, object.Triggers[0], process)
	pod, metadata := all["Deployment/"+object.Target.Name].Spec.Template.Spec, maps.Clone(object.Triggers[0].Metadata)
	d := &scaled{
		site:      s,
		container: pod.Containers[0],
		spec:      pod,
		scaler:    scaler,
		ref:       &pb.ScaledObjectRef{Name: name, ScalerMetadata: metadata},
		most:      object.Most,
	}
	drain, err := time.ParseDuration(d.flag("drain"))
	s.OK(err)
	if time.Duration(pod.Grace)*time.Second < drain+15*time.Second {
		s.Errorf("%s: a grace period of %d s does not cover a drain of %v and the clean-up", name, pod.Grace, drain)
	}
	world.Same(s, "activities for each worker", metadata["activitiesPerWorker"], d.flag("max-activities"))
	s.Mentions(metadata["scalerAddress"], all["Deployment/scaler"].Spec.Template.Spec.Containers[0].flag("grpc"))
	world.Same(s, "the token's variable", metadata["tokenFromEnv"], "TASKHUB_TOKEN")
	metadata["tokenFromEnv"], metadata["pushInterval"] = "secret", "100ms"

	stream, err := scaler.StreamIsActive(s.Context(), d.ref)
	s.OK(err)
	go func() {
		for active, err := stream.Recv(); err == nil; active, err = stream.Recv() {
			d.pushed.Store(active.GetResult())
		}
	}()
	return d
}

// reconcile scales up from zero replicas only when the scaler pushes, and otherwise follows the metric.
func (d *scaled) reconcile() (replicas int) {
	if len(d.pods) == 0 && !d.pushed.Load() {
		return 0
	}
	spec, err := d.scaler.GetMetricSpec(d.Ctx(), d.ref)
	d.OK(err)
	metric := spec.GetMetricSpecs()[0]
	values, err := d.scaler.GetMetrics(d.Ctx(), &pb.GetMetricsRequest{
		ScaledObjectRef: d.ref,
		MetricName:      metric.GetMetricName(),
	})
	d.OK(err)
	wanted := min(int(values.GetMetricValues()[0].GetMetricValue()/metric.GetTargetSize()), d.most)
	if wanted >= len(d.pods) {
		d.needed = time.Now()
	}
	for len(d.pods) < wanted {
		d.pods = append(d.pods, d.pod(d.spec, d.container))
	}
	for len(d.pods) > wanted && time.Since(d.needed) > time.Second {
		d.probes(d.pods[0], d.container)
		d.signal(d.pods[0], syscall.SIGTERM)
		d.pods, d.gone = d.pods[1:], append(d.gone, d.pods[0])
	}
	d.peak = max(d.peak, len(d.pods))
	return len(d.pods)
}

func TestManifestsScaleFromZeroAndBack(t *testing.T) {
	onEachQuickSite(t, func(t *testing.T, s *site) {
		s.env = append(s.env, "TASKHUB_TOKEN=secret", "TASKHUB_HUB=orders")
		all := s.manifests()
		s.makeCertificate(all)
		pod := all["Deployment/scaler"].Spec.Template.Spec
		world.Same(t, "exit status of the init container", s.exitCode(s.pod(pod, pod.Init[0])), 0)
		scaler := s.pod(pod, pod.Containers[0])
		s.probes(scaler, pod.Containers[0])
		orders := s.scaled(all, "orders", scaler)

		// One trigger has connected before the renewal, and the other connects after it.
		old := s.serialNumber(scaler, "gRPC")
		s.makeCertificate(all)
		for _, protocol := range []string{"gRPC", "HTTP"} {
			s.Until(protocol+" has the renewed certificate", func() bool {
				return s.serialNumber(scaler, protocol) != old
			})
		}
		shipments := s.scaled(all, "shipments", scaler)

		n, burst := 200, []byte{}
		for i := range n {
			burst = fmt.Appendf(burst, `{"id": "o%d", "item": "kettle", "quantity": 1}`+"\n", i)
		}
		s.OK(os.WriteFile(filepath.Join(s.dir, "burst.jsonl"), burst, 0o600))
		world.Same(t, "exit status", s.exitCode(s.spawn("start", "Hello", `"tomorrow"`, "--at", "24h")), 0)
		if s.BackEnd.Stepwise { // a worker has to take the start in, and sets a timer for it
			s.Until("a worker comes", func() bool { return orders.reconcile() == 1 })
			s.Until("it has gone", func() bool { return orders.reconcile() == 0 && !orders.pushed.Load() })
		}
		s.Mentions(s.get("https", scaler, "/metrics?code=secret"),
			`taskhub_queue_backlog{hub="orders",queue="control-03"} 0`)
		world.Same(t, "replicas with nothing due", orders.reconcile()+shipments.reconcile(), 0)

		// The instances come due together, so a timer is what wakes the hub.
		world.Same(t, "exit status",
			s.exitCode(s.spawn("start", "ProcessOrder", "--batch", "burst.jsonl", "--id-field", "id", "--at", "1s")),
			0)
		s.Options.Name = "orders"
		s.hub = s.Client()
		s.Until("all are shipped, and no worker is left", func() bool {
			return orders.reconcile()+shipments.reconcile() == 0 && s.completed() == n
		})

		t.Logf("at most %d workers for orders, and %d for shipments", orders.peak, shipments.peak)
		if orders.peak < 2 || shipments.peak < 1 {
			t.Error("the burst was not scaled for")
		}
		for _, worker := range slices.Concat(orders.gone, shipments.gone) {
			world.Same(t, "exit status of a worker", s.exitCode(worker), 0)
		}
		for _, worker := range shipments.gone {
			world.Same(t, "a shipment worker held a partition",
				strings.Contains(worker.logged(), "lease acquired"),
				false)
		}
		world.Same(t, "steps recorded, and instances waiting",
			[]int{len(s.recorded()), len(s.hub.Statuses(tracking.Query{Statuses: []history.Status{history.Pending}}))},
			[]int{3 * n, 1})
	})
}

func TestComposeWorkersShipTheDemosOrders(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("../deploy/compose.yaml")
	db := pgtest.New(t)
	s := newPostgresSite(t, db.URL())
	s.OK(err)
	var file struct {
		Services map[string]struct {
			Command     []string
			Environment map[string]string
			Deploy      struct{ Replicas int }
		}
	}
	s.OK(yaml.Unmarshal(text, &file))
	here := strings.NewReplacer(
		"taskhub@postgres:5432/taskhub", pgtest.Admin+"@"+db.Server.Address()+"/"+db.Name,
		"${POSTGRES_PASSWORD:?choose a password for the database}", db.Server.Password,
		"${TASKHUB_TOKEN:?choose a token for the dashboard}", "secret",
		"--http=:8080", "--http=127.0.0.1:0",
	)
	for _, name := range []string{"dashboard", "worker"} {
		service := file.Services[name]
		s.env = nil
		for variable, value := range service.Environment {
			s.env = append(s.env, variable+"="+here.Replace(value))
		}
		for range max(service.Deploy.Replicas, 1) {
			s.spawn(strings.Fields(here.Replace(strings.Join(service.Command, " ")))...)
		}
	}
	s.Until("three workers share the hub", func() bool {
		owners := s.hub.PartitionsByOwner()
		return len(owners) == 3 && owners[""] == 0
	})
	world.Same(t, "exit status of the demo", s.exitCode(s.spawn("demo")), 0)
	world.Same(t, "orders shipped", s.completed(), 200)
}
