package vet

import (
	"go/types"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/internal/release"
)

const taskPackage = release.Module + "/task"

// known lists the functions, methods and variables that break a rule. In its names, "*" stands for all the functions of
// the package, and "T.*" for all the methods of T. An exact name comes before either.
//
// Anything else in the standard library and in closedPackages is harmless. In any other package, it is followed.
var known = []struct {
	pkg   string
	rule  rule
	names string
}{
	{"time", clock, "Now Since Until"},
	{"time", sleep, "Sleep After AfterFunc Tick NewTimer NewTicker"},
	{"time", environment, "Local Time.Local"},
	{"context", clock, "WithTimeout WithTimeoutCause WithDeadline WithDeadlineCause"},
	{"context", goroutine, "AfterFunc"},

	// A generator with a fixed seed gives the same numbers on each replay.
	{"math/rand", randomness, "*"},
	{"math/rand", noRule, "New NewSource NewZipf"},
	{"math/rand/v2", randomness, "*"},
	{"math/rand/v2", noRule, "New NewPCG NewChaCha8 NewZipf"},
	{"crypto/rand", randomness, "* Reader"},
	{"crypto/ecdh", randomness, "Curve.GenerateKey"},
	{"crypto/ecdsa", randomness, "GenerateKey Sign SignASN1"},
	{"crypto/ed25519", randomness, "GenerateKey"},
	{"crypto/mlkem", randomness, "GenerateKey768 GenerateKey1024"},
	{"crypto/rsa", randomness, "GenerateKey"},
	{"hash/maphash", randomness, "MakeSeed"},

	{"os", inputOutput, "* File.* Root.* Process.* Stdin"},
	{"os", logging, "Stdout Stderr"},
	{"os", environment, "Args Getenv LookupEnv Environ ExpandEnv Setenv Unsetenv Clearenv Hostname Executable " +
		"Getwd Getpid Getppid Getuid Geteuid Getgid Getegid Getgroups Getpagesize " +
		"TempDir UserHomeDir UserCacheDir UserConfigDir"},
	{"os", noRule, "Expand IsExist IsNotExist IsPermission IsTimeout IsPathSeparator NewSyscallError SameFile " +
		"File.Name"},
	{"os/user", environment, "* User.GroupIds"},
	{"flag", environment, "Arg Args NArg Lookup Parse String Bool Int Int64 Uint Uint64 Float64 Duration"},
	{"runtime", environment, "NumCPU NumGoroutine GOMAXPROCS ReadMemStats"},
	{"syscall", inputOutput, "*"},
	{"syscall", environment, "Getenv Environ Getpid Getwd"},

	{"os/exec", inputOutput, "LookPath Cmd.Run Cmd.Start Cmd.Wait Cmd.Output Cmd.CombinedOutput"},
	{"os/signal", inputOutput, "*"},
	{"io/ioutil", inputOutput, "ReadFile WriteFile ReadDir TempFile TempDir"},
	{"path/filepath", inputOutput, "Glob Walk WalkDir EvalSymlinks"},
	{"path/filepath", environment, "Abs"},
	{"archive/zip", inputOutput, "OpenReader"},
	{"text/template", inputOutput, "ParseFiles ParseGlob Template.ParseFiles Template.ParseGlob"},
	{"html/template", inputOutput, "ParseFiles ParseGlob Template.ParseFiles Template.ParseGlob"},
	{"plugin", inputOutput, "Open"},
	{"net", inputOutput, "* Conn.* PacketConn.* Listener.* Dialer.* ListenConfig.* Resolver.* conn.* " +
		"TCPConn.* UDPConn.* UnixConn.* IPConn.* TCPListener.* UnixListener.*"},
	{"net", noRule, "ParseIP ParseCIDR ParseMAC IPv4 IPv4Mask CIDRMask JoinHostPort SplitHostPort " +
		"TCPAddrFromAddrPort UDPAddrFromAddrPort"},
	{"net/http", inputOutput, "Get Head Post PostForm Serve ServeTLS ListenAndServe ListenAndServeTLS ServeFile " +
		"Client.* Server.* Transport.RoundTrip RoundTripper.RoundTrip"},
	{"net/rpc", inputOutput, "Dial DialHTTP DialHTTPPath Client.*"},
	{"net/smtp", inputOutput, "Dial SendMail Client.*"},
	{"crypto/tls", inputOutput, "Dial DialWithDialer Listen LoadX509KeyPair Conn.* Dialer.*"},
	{"database/sql", inputOutput, "Open OpenDB DB.* Conn.* Tx.* Stmt.*"},
	{"github.com/jackc/pgx/v5", inputOutput, "Connect ConnectConfig Conn.* Tx.*"},
	{"github.com/jackc/pgx/v5/pgxpool", inputOutput, "New NewWithConfig Pool.* Conn.* Tx.*"},
	{"fmt", inputOutput, "Scan Scanf Scanln"},

	// A *slog.Logger may come from ctx.Slog, so its methods are harmless.
	{"fmt", logging, "Print Printf Println"},
	{"log", logging, "Print Printf Println Fatal Fatalf Fatalln Panic Panicf Panicln Output Logger.*"},
	{"log/slog", logging, "Default With Debug Info Warn Error Log LogAttrs " +
		"DebugContext InfoContext WarnContext ErrorContext"},
	{"log/syslog", logging, "* Writer.*"},

	{"sync", lock, "Mutex.Lock Mutex.TryLock RWMutex.Lock RWMutex.RLock RWMutex.TryLock RWMutex.TryRLock " +
		"Locker.Lock Cond.Wait WaitGroup.Wait"},
	{"sync", goroutine, "WaitGroup.Go"},
	{"reflect", channel, "Select Value.Send Value.Recv Value.TrySend Value.TryRecv"},
	{"golang.org/x/sync/errgroup", goroutine, "Group.Go Group.TryGo"},
	{"golang.org/x/sync/errgroup", lock, "Group.Wait"},
	{"golang.org/x/sync/semaphore", lock, "Weighted.Acquire Weighted.TryAcquire"},
	{"golang.org/x/sync/singleflight", lock, "Group.Do Group.DoChan"},
	{"google.golang.org/protobuf/types/known/timestamppb", clock, "Now"},

	{release.Module + "/taskhub", inputOutput, "* Hub.* Run.Result Worker.*"},
	{release.Module + "/taskhub", noRule, "Find"},
}

var knownRules = indexKnown()

func indexKnown() map[string]rule {
	rules := map[string]rule{}
	for _, entry := range known {
		for name := range strings.FieldsSeq(entry.names) {
			rules[entry.pkg+"."+name] = entry.rule
		}
	}
	return rules
}

// closedPackages are not entered, and nor are the packages below them. Those of other projects are loggers, telemetry
// and the like, which use the clock and locks for their own ends, and hand nothing of that to their caller.
var closedPackages = []string{
	taskPackage,
	release.Module + "/taskhub",
	release.Module + "/history",
	release.Module + "/tracking",
	"github.com/go-logr",
	"github.com/prometheus/client_golang/prometheus",
	"github.com/rs/zerolog",
	"github.com/sirupsen/logrus",
	"github.com/stretchr/testify",
	"github.com/google/go-cmp",
	"go.opentelemetry.io/otel",
	"go.uber.org/zap",
	"golang.org/x/sync",
	"google.golang.org/protobuf",
	"k8s.io/klog",
}

func isJudgedByList(pkgPath string) bool {
	return slices.ContainsFunc(closedPackages, func(root string) bool { return isWithin(pkgPath, root) })
}

func isWithin(pkgPath, root string) bool {
	rest, found := strings.CutPrefix(pkgPath, root)
	return found && (rest == "" || rest[0] == '/')
}

// knownRule returns the rule that a function, a method or a variable of a package breaks according to the list.
func knownRule(o types.Object) rule {
	if o.Pkg() == nil {
		return noRule
	}
	prefix := o.Pkg().Path() + "." + receiverPrefix(o)
	if r, found := knownRules[prefix+o.Name()]; found {
		return r
	}
	if _, isFunc := o.(*types.Func); isFunc {
		return knownRules[prefix+"*"]
	}
	return noRule
}

// steps lists the functions and methods of package task whose order the history depends on.
var steps = strings.Fields("Activity.Call Orchestration.Call Orchestration.Start Orchestration.ContinueAsNew " +
	"Operation.Call Operation.Signal Event.Send Event.Wait Event.Poll Request.Wait Request.Poll Incoming.Reply " +
	"Context.Sleep Context.Timer Context.TimerAt Context.NewID Lock")

func isStep(o types.Object) bool { return slices.Contains(steps, nameIn(taskPackage, o)) }
