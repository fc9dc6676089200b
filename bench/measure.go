package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"runtime/pprof"
	"slices"
	"syscall"

	"github.com/taskhub-go/durable/internal/headroom"
	"github.com/taskhub-go/durable/internal/workload"
)

// jobVariable holds, as JSON, the job of a child process.
const jobVariable = "BENCH_ORDER"

// job is the work of a child process, most often one measurement.
type job struct {
	Race, Contestant, Store string
	Role                    role
}

type role int

const (
	measuring role = iota
	// filling stores a race's finished instances.
	filling
	// working serves the client of a measurement until its input closes.
	working
	// serving is one of the replicas of a realistic race.
	serving
)

// command returns a process that does the job. A child's peak memory starts at that of its parent, so this process must
// stay small.
func (j job) command(ctx context.Context) *exec.Cmd {
	self, err := os.Executable()
	text, _ := json.Marshal(j) // Strings always encode.
	cmd := exec.CommandContext(ctx, self, os.Args[1:]...)
	cmd.Env = append(os.Environ(), jobVariable+"="+string(text))
	cmd.Stderr = os.Stderr
	cmd.Err = errors.Join(err, cmd.Err)
	return cmd
}

// measure takes one measurement, in a process and on a store of its own.
func (r race) measure(ctx context.Context, contestant string, from *stores) (score, error) {
	store, remove, err := from.take(r)
	if err != nil {
		return score{}, err
	}
	defer remove()
	j := job{Race: r.name, Contestant: contestant, Store: store, Role: measuring}

	ctx, cancel := context.WithTimeout(ctx, *duration+*patience)
	defer cancel()
	cmd := j.command(ctx)
	out, err := cmd.Output()
	if err != nil {
		return score{}, errors.Join(ctx.Err(), err)
	}
	s := score{peakMiB: peakMiB(cmd.ProcessState)}
	err = json.Unmarshal(out, &s.value)
	return s, err
}

func peakMiB(process *os.ProcessState) float64 {
	peak := float64(process.SysUsage().(*syscall.Rusage).Maxrss)
	if runtime.GOOS == "darwin" {
		return peak / (1 << 20) // macOS counts bytes, and the others count KiB.
	}
	return peak / (1 << 10)
}

// runJob is the work of a child process.
func runJob(ctx context.Context, text string) error {
	headroom.Heap() // A worker of taskhub asks for this, and all contestants must collect garbage alike.
	var j job
	if err := json.Unmarshal([]byte(text), &j); err != nil {
		return err
	}
	r := races[slices.IndexFunc(races, func(r race) bool { return r.name == j.Race })]
	switch j.Role {
	case filling:
		return r.fill(ctx, j.Store)
	case working:
		return r.work(ctx, j.Store)
	case serving:
		return r.serveAsReplica(ctx, j)
	default:
		return r.printMeasurement(ctx, j)
	}
}

// printMeasurement measures after a warm-up that is the same for all.
func (r race) printMeasurement(ctx context.Context, j job) error {
	engine, end, err := r.opener(j.Contestant)(ctx, j.Store)
	if err != nil {
		return err
	}
	if _, err := workload.Rate(1).Run(ctx, engine, *duration/3); err != nil {
		return err
	}
	if *profile != "" && j.Contestant == ours {
		f, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer f.Close()
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	value, err := r.Run(ctx, engine, *duration)
	return errors.Join(err, end(), json.NewEncoder(os.Stdout).Encode(value))
}
