package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// pods reads each cached pod, at the start and whenever it changes.
type pods struct {
	client         client.Client
	count, updates int

	lock     sync.Mutex
	seen     map[string]bool
	checksum int
	stamps   int64
	delays   []string
}

func setUpPods(manager ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(manager).For(&corev1.Pod{}).Complete(&pods{
		client:  manager.GetClient(),
		count:   number("BENCH_COUNT"),
		updates: number("BENCH_UPDATES"),
		seen:    map[string]bool{},
	})
}

func (r *pods) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var pod corev1.Pod
	if err := r.client.Get(ctx, request.NamespacedName, &pod); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	r.lock.Lock()
	defer r.lock.Unlock()
	if len(r.seen) == r.count {
		sent, err := strconv.ParseInt(pod.Annotations["sent"], 10, 64)
		if err != nil {
			return ctrl.Result{}, err
		}
		r.stamps ^= sent
		r.delays = append(r.delays, strconv.FormatInt(time.Now().UnixNano()-sent, 10))
		if len(r.delays) == r.updates {
			fmt.Println("updated", r.stamps, strings.Join(r.delays, " "))
		}
	} else if pod.Status.PodIP != "" && !r.seen[pod.Name] {
		r.seen[pod.Name] = true
		r.checksum += len(pod.Spec.Containers[0].Image) + len(pod.Spec.NodeName) + len(pod.Status.PodIP)
		if len(r.seen) == r.count {
			fmt.Println("synced", r.checksum)
		}
	}
	return ctrl.Result{}, nil
}
