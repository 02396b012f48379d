// Command operator is a small operator for the kind Link. It is written for Kubernetes, on
// controller-runtime, and imports nothing of Rise.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"

	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

const operatorName = "link-operator"

func main() {
	var hooks webhook.Options
	namespace := flag.String("namespace", "links", "the namespace of the Helm release, which holds the leader's Lease")
	flag.StringVar(&hooks.Host, "webhook-host", "127.0.0.1", "the address that the webhooks listen on")
	flag.IntVar(&hooks.Port, "webhook-port", webhook.DefaultPort, "the port that the webhooks listen on")
	flag.StringVar(&hooks.CertDir, "webhook-cert-dir", ".", "the folder with the webhooks' tls.crt and tls.key")
	flag.Parse()
	ctrl.SetLogger(zap.New())

	if err := run(ctrl.SetupSignalHandler(), *namespace, hooks); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, namespace string, hooks webhook.Options) error {
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	if err := clientgoscheme.AddToScheme(scheme); err != nil {
		return err
	}
	addLinks(scheme)

	manager, err := ctrl.NewManager(config, ctrl.Options{
		Scheme:                        scheme,
		Metrics:                       metrics.Options{BindAddress: "0"},
		WebhookServer:                 webhook.NewServer(hooks),
		LeaderElection:                true,
		LeaderElectionID:              operatorName,
		LeaderElectionNamespace:       namespace,
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return err
	}
	if err := addReconciler(manager); err != nil {
		return err
	}
	if err := addWebhooks(manager); err != nil {
		return err
	}
	return manager.Start(ctx)
}
