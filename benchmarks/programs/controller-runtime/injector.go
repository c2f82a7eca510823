package main

import (
	"context"
	"net/http"
	"os"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

var injected = corev1.EnvVar{Name: "INJECTED", Value: "yes"}

// injector gives each pod a label and a variable.
type injector struct{ decoder admission.Decoder }

// Default edits the pod, and controller-runtime works out the patch.
func (injector) Default(_ context.Context, pod *corev1.Pod) error {
	pod.Labels["injected"] = "yes"
	pod.Spec.Containers[0].Env = append(pod.Spec.Containers[0].Env, injected)
	return nil
}

// Handle reads the pod, and writes the patch by hand.
func (i injector) Handle(_ context.Context, request admission.Request) admission.Response {
	var pod corev1.Pod
	if err := i.decoder.Decode(request, &pod); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	variable := jsonpatch.NewOperation("add", "/spec/containers/0/env/-", injected)
	if len(pod.Spec.Containers[0].Env) == 0 {
		variable = jsonpatch.NewOperation("add", "/spec/containers/0/env", []corev1.EnvVar{injected})
	}
	return admission.Patched("", jsonpatch.NewOperation("add", "/metadata/labels/injected", "yes"), variable)
}

func setUpInjector(manager ctrl.Manager) error {
	hook := admission.WithDefaulter[*corev1.Pod](manager.GetScheme(), injector{})
	if variant == "by-hand" {
		hook = &admission.Webhook{Handler: injector{admission.NewDecoder(manager.GetScheme())}}
	}
	server := webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: number("BENCH_PORT"), CertDir: os.Getenv("BENCH_CERTS")})
	server.Register("/mutate", hook)
	return manager.Add(server)
}
