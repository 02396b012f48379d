package main

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

const (
	riseName        = "Rise"
	defaultPeerName = "kube-apiserver"
)

// server is one API server to measure.
type server struct {
	name       string
	kubeconfig string // empty for a Rise that the benchmark starts
	pids       []int  // the API server's process, then its storage's
	disposable bool   // its data is thrown away afterwards
}

type options struct {
	servers        []server // Rise first
	phases         []string
	riseBinary     string
	definitionsDir string
	objects        int
	clients        int
	connections    int
	watchers       int
	runs           int
	definitions    int
	organizations  int
	asAdmin        bool
	gzip           bool
}

func parseOptions(args []string) (*options, error) {
	var o options
	flags := pflag.NewFlagSet("bench", pflag.ContinueOnError)
	flags.SortFlags = false
	rise := flags.String("rise", "", "admin `KUBECONFIG` of a running Rise (default: build one and start it in a temporary folder)")
	flags.StringVar(&o.riseBinary, "rise-binary", "", "start this `FILE` instead of building Rise")
	peers := flags.StringArray("peer", nil, "`[NAME=]KUBECONFIG` of a server to compare with, as its admin; repeatable")
	pids := flags.StringArray("pids", nil,
		"`NAME=PID[,PID...]`: report the memory of this server, given its process and then its storage's; repeatable")
	flags.StringSliceVar(&o.phases, "only", workloadPhaseNames(), "run only these `phases`")
	also := flags.StringSlice("also", nil, "add optional `phases`: "+tenantsPhase+", "+definitionsPhase+
		" (whose memory figures need fresh servers and --only)")
	flags.BoolVar(&o.asAdmin, "as-admin", false, "send the load as the kubeconfig's user, not as a ServiceAccount with a Role")
	flags.BoolVar(&o.gzip, "gzip", false, "accept compressed responses")
	counts := []struct {
		value       *int
		name        string
		standard    int
		description string
	}{
		{&o.objects, "objects", 20000, "objects to store"},
		{&o.clients, "clients", 64, "requests in flight"},
		{&o.connections, "connections", 1, "HTTP/2 connections that the clients share; each watcher has its own"},
		{&o.watchers, "watchers", 200, "watchers in the watch phase"},
		{&o.runs, "runs", 5, "timed runs of each list, and of each operation in the tenants phase"},
		{&o.definitions, "definitions", 500, "definitions to install in the definitions phase"},
		{&o.organizations, "organizations", 10000, "other Organizations in the tenants phase, each with five bindings"},
	}
	for _, count := range counts {
		flags.IntVar(count.value, count.name, count.standard, count.description)
	}
	flags.StringVar(&o.definitionsDir, "definitions-dir", "", "install copies of the definitions under `DIR` instead of generated ones")
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	if flags.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	for _, count := range counts {
		if *count.value < 1 {
			return nil, fmt.Errorf("--%s must be at least 1", count.name)
		}
	}
	if *rise != "" && o.riseBinary != "" {
		return nil, errors.New("--rise and --rise-binary exclude each other")
	}
	if o.definitionsDir != "" {
		if _, err := readDefinitions(o.definitionsDir); err != nil {
			return nil, err
		}
	}
	o.phases = append(o.phases, *also...)
	if *rise != "" && o.wants(tenantsPhase) {
		return nil, errors.New("the tenants phase compares two servers that it starts itself, so it excludes --rise")
	}
	o.servers = []server{{name: riseName, kubeconfig: *rise}}
	return &o, errors.Join(o.checkPhases(), o.addPeers(*peers), o.addPIDs(*pids))
}

func (o *options) checkPhases() error {
	known := append(workloadPhaseNames(), definitionsPhase, tenantsPhase)
	if len(o.phases) == 0 {
		return errors.New("--only names no phase")
	}
	for _, name := range o.phases {
		if !slices.Contains(known, name) {
			return fmt.Errorf("unknown phase %q; the phases are %s", name, strings.Join(known, ", "))
		}
	}
	return nil
}

func (o *options) addPeers(values []string) error {
	for _, value := range values {
		name, kubeconfig, named := strings.Cut(value, "=")
		if !named || strings.Contains(name, "/") {
			name, kubeconfig = defaultPeerName, value
		}
		if name == "" || kubeconfig == "" {
			return fmt.Errorf("--peer %q: want [NAME=]KUBECONFIG", value)
		}
		if o.server(name) != nil {
			return fmt.Errorf("--peer %q: there is already a server named %s; use NAME=KUBECONFIG", value, name)
		}
		// Peers are measured last, which is late to learn of a mistyped path.
		if _, _, err := loadKubeconfig(kubeconfig); err != nil {
			return fmt.Errorf("--peer: %w", err)
		}
		o.servers = append(o.servers, server{name: name, kubeconfig: kubeconfig})
	}
	return nil
}

func (o *options) addPIDs(values []string) error {
	for _, value := range values {
		name, list, _ := strings.Cut(value, "=")
		server := o.server(name)
		if server == nil || server.kubeconfig == "" {
			return fmt.Errorf("--pids %q: want NAME=PID[,PID...], naming a server given by --rise or --peer", value)
		}
		for text := range strings.SplitSeq(list, ",") {
			pid, err := strconv.Atoi(text)
			if err != nil {
				return fmt.Errorf("--pids %q: %q is not a process id", value, text)
			}
			server.pids = append(server.pids, pid)
		}
		if _, err := sampleMemory(server.pids); err != nil {
			return fmt.Errorf("--pids %q: %w", value, err)
		}
	}
	return nil
}

func (o *options) server(name string) *server {
	for i := range o.servers {
		if strings.EqualFold(o.servers[i].name, name) {
			return &o.servers[i]
		}
	}
	return nil
}

func (o *options) wants(phase string) bool { return slices.Contains(o.phases, phase) }

// summary states the settings above the tables.
func (o *options) summary() string {
	user, compression := "a ServiceAccount with a Role", "off"
	if o.asAdmin {
		user = "the admin"
	}
	if o.gzip {
		compression = "on"
	}
	text := fmt.Sprintf("%s objects, %d clients, as %s. HTTP/2 over TLS (connections: %d), compression %s, %d cores on the client's machine.\n",
		grouped(o.objects), o.clients, user, o.connections, compression, runtime.NumCPU())
	if len(o.servers) > 1 {
		text += "A ratio says how many times better Rise is; below 1 it is worse.\n"
	}
	return text
}
