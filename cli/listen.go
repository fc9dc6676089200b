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
	grpc, http        string
	certFile, keyFile string
	options           server.Options
}

// service is what a command serves on one port, for the flag of that port.
type service struct{ defaultAddress, description string }

func (s service) usage() string { return "the `ADDR` at which to serve " + s.description + ", or off" }

func (f *listenFlags) add(flags *pflag.FlagSet, grpc, http service) {
	flags.StringVar(&f.grpc, "grpc", grpc.defaultAddress, grpc.usage())
	flags.StringVar(&f.http, "http", http.defaultAddress, http.usage())
	flags.StringVar(&f.options.Token, "token", "",
		"the `SECRET` that callers must send; give it in TASKHUB_TOKEN, since other users can see arguments")
	flags.BoolVar(&f.options.Insecure, "insecure", false, "serve other machines without a token")
	flags.StringVar(&f.certFile, "tls-cert", "", "serve over TLS, with the certificate chain in this PEM `FILE`")
	flags.StringVar(&f.keyFile, "tls-key", "", "the PEM `FILE` with the certificate's private key")
	flags.StringSliceVar(&f.options.AllowedHosts, "allow-host", nil,
		"on loopback, also accept this `NAME` as the Host, as from a reverse proxy; can be repeated")
}

// addPermissions adds the flags that say what callers may change.
func (f *listenFlags) addPermissions(flags *pflag.FlagSet) {
	flags.BoolVar(&f.options.ReadOnly, "read-only", false,
		"refuse every change that is asked for in the dashboard, over HTTP or over gRPC, and serve no SDK worker")
	flags.BoolVar(&f.options.AllowDeleteHub, "allow-delete-hub", false,
		"let a gRPC client delete every instance and entity, with DeleteTaskHub or by recreating the hub")
}

// open checks the flags and binds the addresses, so that a mistake shows before anything is created.
func (f *listenFlags) open(ctx context.Context, log *zap.Logger) (server.Listeners, error) {
	grpcAddress, grpcErr := f.resolve("grpc", f.grpc)
	httpAddress, httpErr := f.resolve("http", f.http)
	tlsConfig, tlsErr := f.loadTLS(log)
	tokenErr := limit.CheckToken(f.options.Token)
	hostsErr := limit.CheckHosts(f.options.AllowedHosts)
	err := errors.Join(grpcErr, httpErr, tlsErr, tokenErr, hostsErr)
	if err != nil {
		return server.Listeners{}, err
	}

	listeners := server.Listeners{TLS: tlsConfig}
	listeners.GRPC, err = bind(ctx, "grpc", grpcAddress)
	if err != nil {
		return server.Listeners{}, err
	}
	listeners.HTTP, err = bind(ctx, "http", httpAddress)
	if err != nil {
		closeListeners(listeners)
		return server.Listeners{}, err
	}
	f.announce(log, "serving gRPC", listeners.GRPC, grpcAddress)
	f.announce(log, "serving HTTP", listeners.HTTP, httpAddress)
	return listeners, nil
}

// resolve returns nil for "off".
func (f *listenFlags) resolve(flag, text string) (*net.TCPAddr, error) {
	if strings.EqualFold(text, "off") {
		return nil, nil
	}
	address, err := net.ResolveTCPAddr("tcp", text)
	if err != nil {
		return nil, refusef("--%s is %.60q; use a host and a port, as in 127.0.0.1:9000, or off", flag, text)
	}
	mayServeOthers := f.options.Token != "" || f.options.Insecure
	if !address.IP.IsLoopback() && !mayServeOthers {
		const remedy = "set a token in TASKHUB_TOKEN or --token, or pass --insecure to let anybody in"
		return nil, refusef("--%s %.60s can be reached from other machines; %s", flag, text, remedy)
	}
	return address, nil
}

// loadTLS returns nil if the flags do not ask for TLS.
func (f *listenFlags) loadTLS(log *zap.Logger) (*tls.Config, error) {
	if f.certFile == "" && f.keyFile == "" {
		return nil, nil
	}
	if f.certFile == "" || f.keyFile == "" {
		return nil, limit.Refuse("--tls-cert and --tls-key go together; give both")
	}
	certificate, err := loadCertificate(f.certFile, f.keyFile, log)
	if err != nil {
		return nil, refusef(
			"--tls-cert and --tls-key cannot be used: %v; give a certificate and its key as PEM files", err)
	}
	return &tls.Config{GetCertificate: certificate.get, MinVersion: tls.VersionTLS12}, nil
}

// bind returns no listener for a nil address.
func bind(ctx context.Context, flag string, address *net.TCPAddr) (net.Listener, error) {
	if address == nil {
		return nil, nil
	}
	ln, err := new(net.ListenConfig).Listen(ctx, "tcp", address.String())
	if cause, ok := errors.AsType[*os.SyscallError](err); ok {
		err = cause.Err // The outer errors only repeat the address.
	}
	if err != nil {
		const format = "cannot listen on %v: %w; pass --%s with another address, or --%s off"
		return nil, fmt.Errorf(format, address, err, flag, flag)
	}
	return ln, nil
}

// announce logs where a listener serves, and warns if other machines can reach it unprotected.
func (f *listenFlags) announce(log *zap.Logger, message string, ln net.Listener, address *net.TCPAddr) {
	if ln == nil {
		return
	}
	hasTLS := f.certFile != ""
	hasToken := f.options.Token != ""
	log = log.With(zap.Stringer("address", ln.Addr()))
	log.Info(message, zap.Bool("tls", hasTLS), zap.Bool("token", hasToken))
	if address.IP.IsLoopback() {
		return
	}
	if !hasToken {
		log.Warn("anybody who can reach this address is let in")
	} else if !hasTLS {
		log.Warn("without TLS the token and all payloads cross the network in the clear")
	}
}

// dashboardURL returns a URL that a browser on this machine can open.
func dashboardURL(l server.Listeners) string {
	u := url.URL{Scheme: "http", Host: l.HTTP.Addr().String(), Path: "/"}
	if address, err := netip.ParseAddrPort(u.Host); err == nil && address.Addr().IsUnspecified() {
		u.Host = fmt.Sprint("localhost:", address.Port())
	}
	if l.TLS != nil {
		u.Scheme = "https"
	}
	return u.String()
}

func closeListeners(l server.Listeners) {
	for _, ln := range []net.Listener{l.GRPC, l.HTTP} {
		if ln != nil {
			_ = ln.Close() // The server may have closed it already.
		}
	}
}
