// Command soak breaks and repairs a lab cluster at random, and fails if the exporter
// misses a fault or invents one. The seed decides the faults and their order.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/lab/apiproxy"
	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
)

func main() {
	seed := flag.Uint64("seed", 0, "the seed, or 0 for a random one")
	duration := flag.Duration("duration", time.Minute, "how long new faults are injected")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "Usage: soak [flags] [-- flags of the exporter]")
		flag.PrintDefaults()
	}
	flag.Parse()
	if *seed == 0 {
		*seed = 1 + rand.Uint64N(1e6)
	}
	log.SetFlags(log.Ltime)
	log.SetOutput(os.Stdout)
	log.Printf("seed %d, for %s", *seed, *duration)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := soak(ctx, *seed, *duration, flag.Args())
	stop()
	if err != nil {
		log.Fatalf("FAIL with -seed %d: %v", *seed, err)
	}
	log.Printf("PASS with -seed %d", *seed)
}

func soak(ctx context.Context, seed uint64, duration time.Duration, flags []string) error {
	c, err := cluster.Start(ctx, cluster.TalosShape)
	if err != nil {
		return err
	}
	defer func() { _ = c.Close() }()
	proxy, err := apiproxy.Start(c.ControlPlane)
	if err != nil {
		return err
	}
	defer func() { _ = proxy.Close() }()
	options := c.Exporter.With(flags...)
	if options.Kubeconfig, err = proxy.Kubeconfig(options.Kubeconfig); err != nil {
		return err
	}
	e, err := exporter.Start(ctx, options)
	if err != nil {
		return err
	}
	defer func() { _ = e.Close() }()
	if _, err := e.Wait(ctx, healthy); err != nil {
		return err
	}

	scenarios, sourceFaults := allFaults(proxy)
	scenarios = append(scenarios, flappingFaults(e)...)
	r := &run{cluster: c, exporter: e, plan: newPlan(seed, scenarios, sourceFaults), oracle: &oracle{}}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	go func() { fail(r.watch(ctx)) }()
	if err = r.play(ctx, duration); ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	fmt.Print(r.oracle.summary())
	if err != nil {
		return errors.Join(err, fmt.Errorf("the exporter's log ends:\n%s", e.Tail(12)))
	}
	return nil
}
