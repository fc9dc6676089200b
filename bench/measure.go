package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"syscall"

	"github.com/taskhub-go/durable/internal/headroom"
	"github.com/taskhub-go/durable/internal/workload"
)

// jobVariable holds, as JSON, the job of a child process.
const jobVariable = "BENCH_ORDER"

// job is the one measurement that a child process takes. A job with no contestant fills the race's file instead.
type job struct{ Race, Contestant, Path string }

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

// measure takes one measurement, in a process and on a file of its own.
func (r race) measure(ctx context.Context, contestant, folder string) (score, error) {
	ownFolder, err := os.MkdirTemp(folder, "")
	if err != nil {
		return score{}, err
	}
	defer os.RemoveAll(ownFolder)
	j := job{Race: r.name, Contestant: contestant, Path: filepath.Join(ownFolder, "bench.db")}
	if r.stored > 0 {
		if err := copyFile(r.storedIn(folder), j.Path); err != nil {
			return score{}, err
		}
	}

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

// copyFile syncs, so that the measurement does not pay for the copy.
func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = target.ReadFrom(source)
	return errors.Join(err, target.Sync(), target.Close())
}

// runJob is the work of a child process. It prints one measurement, taken after a warm-up that is the same for all.
func runJob(ctx context.Context, text string) error {
	headroom.Heap() // A worker of taskhub asks for this, and all contestants must collect garbage alike.
	var j job
	if err := json.Unmarshal([]byte(text), &j); err != nil {
		return err
	}
	r := races[slices.IndexFunc(races, func(r race) bool { return r.name == j.Race })]
	if j.Contestant == "" {
		return fill(ctx, j.Path, r.stored)
	}
	engine, end, err := contestants[j.Contestant](ctx, j.Path)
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
