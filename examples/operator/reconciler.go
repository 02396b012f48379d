package main

import (
	"context"
	"errors"
	"fmt"
	"html/template"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	// indexName is the ConfigMap that lists a namespace's Links. They share it, so none can own
	// it, and a finalizer takes each one's entry out.
	indexName      = "link-index"
	indexFinalizer = "example.com/index"
)

var pageTemplate = template.Must(template.New("page").Parse(`<a href="{{.URL}}">{{.Title}}</a>`))

// reconciler reads from the manager's cache, and writes to the API server.
type reconciler struct {
	client.Client
	recorder events.EventRecorder
}

func addReconciler(manager ctrl.Manager) error {
	r := &reconciler{Client: manager.GetClient(), recorder: manager.GetEventRecorder(operatorName)}
	return ctrl.NewControllerManagedBy(manager).For(&Link{}).Owns(&corev1.ConfigMap{}).Complete(reconcile.AsReconciler(r.Client, r))
}

func (r *reconciler) Reconcile(ctx context.Context, link *Link) (ctrl.Result, error) {
	if link.DeletionTimestamp != nil {
		return ctrl.Result{}, r.finalize(ctx, link)
	}
	if controllerutil.AddFinalizer(link, indexFinalizer) {
		if err := r.Update(ctx, link); err != nil {
			return ctrl.Result{}, err
		}
	}
	err := r.publish(ctx, link)
	return ctrl.Result{}, errors.Join(err, r.report(ctx, link, err))
}

// publish writes the Link's page, which it owns, and its entry in the index.
func (r *reconciler) publish(ctx context.Context, link *Link) error {
	var html strings.Builder
	if err := pageTemplate.Execute(&html, link.Spec); err != nil {
		return err
	}
	page := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: link.Namespace, Name: link.Name + "-page"}}
	outcome, err := controllerutil.CreateOrUpdate(ctx, r.Client, page, func() error {
		if page.UID != "" && !metav1.IsControlledBy(page, link) {
			return fmt.Errorf("the ConfigMap %s exists and is not this Link's", page.Name)
		}
		page.Data = map[string]string{"index.html": html.String()}
		return ctrl.SetControllerReference(link, page, r.Scheme())
	})
	if err != nil {
		return err
	}
	if outcome != controllerutil.OperationResultNone {
		r.recorder.Eventf(link, page, corev1.EventTypeNormal, "Published", "Publish", "ConfigMap %s %s", page.Name, outcome)
	}

	// Each Link applies as a field manager of its own, which leaves the others' entries alone.
	entry := applycorev1.ConfigMap(indexName, link.Namespace).WithData(map[string]string{link.Name: link.Spec.URL})
	return r.Apply(ctx, entry, client.FieldOwner("link/"+link.Name), client.ForceOwnership)
}

func (r *reconciler) report(ctx context.Context, link *Link, failure error) error {
	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue, Reason: "Published", ObservedGeneration: link.Generation}
	if failure != nil {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, "Failed", failure.Error()
	}
	if !meta.SetStatusCondition(&link.Status.Conditions, ready) {
		return nil
	}
	return r.Status().Update(ctx, link)
}

// finalize leaves the page to garbage collection.
func (r *reconciler) finalize(ctx context.Context, link *Link) error {
	if !controllerutil.RemoveFinalizer(link, indexFinalizer) {
		return nil
	}
	index := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: link.Namespace, Name: indexName}}
	removal := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"data":{%q:null}}`, link.Name))
	if err := r.Patch(ctx, index, removal); client.IgnoreNotFound(err) != nil {
		return err
	}
	return client.IgnoreNotFound(r.Update(ctx, link))
}
