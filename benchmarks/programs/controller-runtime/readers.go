package main

import (
	"context"
	"fmt"
	"log"
	"sync"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
)

// readers has every widget read one ConfigMap, and says when they have all read the same text.
type readers struct {
	client client.Client
	count  int

	lock sync.Mutex
	text string
	read map[string]bool
}

func setUpReaders(manager ctrl.Manager) error {
	r := &readers{client: manager.GetClient(), count: number("BENCH_COUNT"), read: map[string]bool{}}
	return ctrl.NewControllerManagedBy(manager).For(&Widget{}).
		Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(r.everyWidget)).Complete(r)
}

func (r *readers) everyWidget(ctx context.Context, _ client.Object) []ctrl.Request {
	var all WidgetList
	if err := r.client.List(ctx, &all, client.UnsafeDisableDeepCopy); err != nil {
		log.Fatal(err)
	}
	requests := make([]ctrl.Request, len(all.Items))
	for i := range all.Items {
		requests[i].NamespacedName = client.ObjectKeyFromObject(&all.Items[i])
	}
	return requests
}

func (r *readers) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var widget Widget
	if err := r.client.Get(ctx, request.NamespacedName, &widget); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	var shared corev1.ConfigMap
	if err := r.client.Get(ctx, client.ObjectKey{Namespace: widget.Namespace, Name: "shared"}, &shared); err != nil {
		return ctrl.Result{}, err
	}
	r.lock.Lock()
	defer r.lock.Unlock()
	if text := shared.Data["text"]; text != r.text {
		r.text = text
		clear(r.read)
	}
	if !r.read[widget.Name] {
		r.read[widget.Name] = true
		if len(r.read) == r.count {
			fmt.Println("read", r.text)
		}
	}
	return ctrl.Result{}, nil
}
