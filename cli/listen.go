package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/server"
)

// listenFlags say where a command serves, and whom.
type listenFlags struct {
	grpc, http, cert, key string
	options               server.Options
}

// address is a default, with what is served there.
type address struct{ usual, serves string }

func (f *listenFlags) add(flags *pflag.FlagSet, grpc, http address) {
	flags.StringVar(&f.grpc, "grpc", grpc.usual, "the `ADDR` at which to serve "+grpc.serves+", or off")
	flags.StringVar(&f.http, "http", http.usual, "the `ADDR` at which to serve "+http.serves+", or off")
	flags.StringVar(&f.options.Token, "token", "", "the `SECRET` that callers must send; give it in TASKHUB_TOKEN, since other users can see arguments")
	flags.BoolVar(&f.options.Insecure, "insecure", false, "serve other machines without a token")
	flags.StringVar(&f.cert, "tls-cert", "", "serve over TLS, with the certificate chain in this PEM `FILE`")
	flags.StringVar(&f.key, "tls-key", "", "the PEM `FILE` with the certificate's private key")
	flags.StringSliceVar(&f.options.AllowedHosts, "allow-host", nil, "on loopback, also accept this `NAME` as the Host, as from a reverse proxy; can be repeated")
}

// addPermissions adds the flags that say what callers may change.
func (f *listenFlags) addPermissions(flags *pflag.FlagSet) {
	flags.BoolVar(&f.options.ReadOnly, "read-only", false,
		"refuse every change that is asked for in the dashboard, over HTTP or over gRPC, and serve no SDK worker")
	flags.BoolVar(&f.options.AllowDeleteHub, "allow-delete-hub", false,
		"let a gRPC client delete every instance and entity, with DeleteTaskHub or by recreating the hub")
}

// open checks the flags and binds the addresses, so that a mistake shows before anything is created.
func (f *listenFlags) open(ctx context.Context, log *zap.Logger) (l server.Listeners, err error) {
	grpcAt, badGRPC := f.resolve("grpc", f.grpc)
	httpAt, badHTTP := f.resolve("http", f.http)
	l.TLS, err = f.loadTLS()
	if err = errors.Join(badGRPC, badHTTP, err, limit.CheckToken(f.options.Token), limit.CheckHosts(f.options.AllowedHosts)); err != nil {
		return l, err
	}
	l.GRPC, err = bind(ctx, "grpc", grpcAt)
	if err == nil {
		l.HTTP, err = bind(ctx, "http", httpAt)
	}
	if err != nil {
		closeListeners(l)
		return l, err
	}
	f.announce(log, "serving gRPC", l.GRPC, grpcAt)
	f.announce(log, "serving HTTP", l.HTTP, httpAt)
	return l, nil
}

// resolve returns nil for off.
func (f *listenFlags) resolve(flag, address string) (*net.TCPAddr, error) {
	if strings.EqualFold(address, "off") {
		return nil, nil
	}
	at, err := net.ResolveTCPAddr("tcp", address)
	switch {
	case err != nil:
		return nil, limit.Refuse(fmt.Sprintf("--%s is %.60q; use a host and a port, as in 127.0.0.1:9000, or off", flag, address))
	case !at.IP.IsLoopback() && f.options.Token == "" && !f.options.Insecure:
		return nil, limit.Refuse(fmt.Sprintf(
			"--%s %.60s can be reached from other machines; set a token in TASKHUB_TOKEN or --token, or pass --insecure to let anybody in", flag, address))
	}
	return at, nil
}

func (f *listenFlags) loadTLS() (*tls.Config, error) {
	if f.cert == "" && f.key == "" {
		return nil, nil
	} else if f.cert == "" || f.key == "" {
		return nil, limit.Refuse("--tls-cert and --tls-key go together; give both")
	}
	pair, err := tls.LoadX509KeyPair(f.cert, f.key)
	if err != nil {
		return nil, limit.Refuse(fmt.Sprintf("--tls-cert and --tls-key cannot be used: %v; give a certificate and its key as PEM files", err))
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}, nil
}

func bind(ctx context.Context, flag string, at *net.TCPAddr) (net.Listener, error) {
	if at == nil {
		return nil, nil
	}
	ln, err := new(net.ListenConfig).Listen(ctx, "tcp", at.String())
	if cause, ok := errors.AsType[*os.SyscallError](err); ok {
		err = cause.Err
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %v: %w; pass --%s with another address, or --%s off", at, err, flag, flag)
	}
	return ln, nil
}

func (f *listenFlags) announce(log *zap.Logger, message string, ln net.Listener, at *net.TCPAddr) {
	if ln == nil {
		return
	}
	log = log.With(zap.Stringer("address", ln.Addr()))
	log.Info(message, zap.Bool("tls", f.cert != ""), zap.Bool("token", f.options.Token != ""))
	switch {
	case at.IP.IsLoopback():
	case f.options.Token == "":
		log.Warn("anybody who can reach this address is let in")
	case f.cert == "":
		log.Warn("without TLS the token and all payloads cross the network in the clear")
	}
}

// dashboardURL is one that a browser on this machine can open.
func dashboardURL(l server.Listeners) string {
	u := url.URL{Scheme: "http", Host: l.HTTP.Addr().String(), Path: "/"}
	if at, err := netip.ParseAddrPort(u.Host); err == nil && at.Addr().IsUnspecified() {
		u.Host = fmt.Sprint("localhost:", at.Port())
	}
	if l.TLS != nil {
		u.Scheme = "https"
	}
	return u.String()
}

func closeListeners(l server.Listeners) {
	for _, ln := range []net.Listener{l.GRPC, l.HTTP} {
		if ln != nil {
			_ = ln.Close() // the server may have done so
		}
	}
}
