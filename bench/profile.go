package main

import (
	"errors"
	"os"
	"runtime"
	"runtime/pprof"
)

// startProfiles starts the profiles that the options ask for.
func startProfiles(o options) (stop func() error, err error) {
	var cpu *os.File
	if o.cpuProfile != "" {
		if cpu, err = os.Create(o.cpuProfile); err != nil {
			return nil, err
		}
		if err := pprof.StartCPUProfile(cpu); err != nil {
			return nil, errors.Join(err, cpu.Close())
		}
	}
	return func() (err error) {
		if cpu != nil {
			pprof.StopCPUProfile()
			err = cpu.Close()
		}
		if o.allocProfile != "" {
			err = errors.Join(err, writeAllocations(o.allocProfile))
		}
		return err
	}, nil
}

// Allocations are recorded only inside recordAllocations.
func init() { runtime.MemProfileRate = 0 }

// recordAllocations adds all of work's allocations to the profile, if one is wanted.
func (o options) recordAllocations(work func() error) error {
	if o.allocProfile != "" {
		runtime.MemProfileRate = 1
		defer func() { runtime.MemProfileRate = 0 }()
	}
	return work()
}

func writeAllocations(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	runtime.GC() // the profile is as of the last collection
	return errors.Join(pprof.Lookup("allocs").WriteTo(file, 0), file.Close())
}
