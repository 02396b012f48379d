package main

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"
)

const (
	webAppKind   = "WebApp"
	webAppPlural = "webapps"

	// marker appears once in each object, before its index, and nowhere else in a response. It lets the client count
	// and identify objects without parsing JSON. It is in an annotation, which Table rows carry too.
	marker = '~'
	// spread is the number of teams and of cells, so that a selector on either matches 1% of the objects.
	spread = 100

	byLabel = "?labelSelector=team%3Dteam-0"
	byField = "?fieldSelector=spec.cell%3Dcell-0"
)

func countObjects(response []byte) int { return bytes.Count(response, []byte{marker}) }

// objectIndex returns the index of the first object in a response.
func objectIndex(response []byte) (index int, found bool) {
	_, rest, _ := bytes.Cut(response, []byte{marker})
	digits, _, _ := bytes.Cut(rest, []byte{'"'})
	index, err := strconv.Atoi(string(digits))
	return index, err == nil
}

// selected returns how many of the first total objects match byLabel, or byField.
func selected(total int) int { return (total + spread - 1) / spread }

// webApps builds the calls on the workload's objects, which are known by index.
type webApps struct {
	group     string
	namespace string
	statuses  int // status patches built so far; each differs from all before it, so none is a no-op
}

func (w *webApps) everywhere() string { return "/apis/" + w.group + "/v1/" + webAppPlural }

func (w *webApps) collection() string {
	return "/apis/" + w.group + "/v1/namespaces/" + w.namespace + "/" + webAppPlural
}

func (w *webApps) path(i int) string { return w.collection() + "/" + webAppName(i) }

func webAppName(i int) string { return fmt.Sprintf("app-%07d", i) }

func (w *webApps) create(i int) call {
	create := post(w.collection()+"?fieldManager=bench", w.object(i, 3))
	create.contains = []byte(`"managedFields"`)
	return create
}

func (w *webApps) get(i int) call {
	return call{path: w.path(i), contains: []byte(webAppName(i))}
}

// apply sends the whole object with one field changed.
func (w *webApps) apply(i int) call {
	return call{
		method: http.MethodPatch, path: w.path(i) + "?fieldManager=deployer&force=true", contentType: applyType,
		body: encode(w.object(i, 5)), contains: []byte(`"replicas":5`),
	}
}

func (w *webApps) patchStatus(i int) call {
	w.statuses++
	message := fmt.Sprintf("Probe %d passed.", w.statuses)
	condition := func(name, reason, message string) object {
		return object{"type": name, "status": "True", "reason": reason, "message": message, "lastTransitionTime": "2026-01-01T00:00:00Z"}
	}
	status := object{"readyReplicas": 3, "conditions": []object{
		condition("Ready", "ProbePassed", message),
		condition("Routed", "RoutesAccepted", "All routes are served."),
	}}
	return call{
		method: http.MethodPatch, path: w.path(i) + "/status?fieldManager=controller", contentType: mergePatchType,
		body: encode(object{"status": status}), contains: []byte(message),
	}
}

func (w *webApps) delete(i int) call { return call{method: http.MethodDelete, path: w.path(i)} }

// object is about 1.4 KB of JSON, before defaults, status and managed fields.
func (w *webApps) object(i, replicas int) object {
	name := webAppName(i)
	return object{
		"apiVersion": w.group + "/v1",
		"kind":       webAppKind,
		"metadata": object{
			"name": name,
			"labels": object{
				"app.kubernetes.io/name":    name,
				"app.kubernetes.io/part-of": "storefront",
				"environment":               []string{"production", "staging", "preview"}[i%3],
				"team":                      fmt.Sprintf("team-%d", i%spread),
			},
			"annotations": object{
				"example.com/index":  fmt.Sprintf("%c%d", marker, i),
				"example.com/source": "https://git.example.com/storefront/" + name,
			},
		},
		"spec": object{
			"cell":        fmt.Sprintf("cell-%d", i%spread),
			"description": "Serves the catalogue, the basket and the checkout pages of one storefront, and exports its request metrics.",
			"tier":        "critical",
			"scaling":     object{"replicas": replicas, "min": 2, "max": 10},
			"rollout":     object{"maxSurge": "25%"},
			"containers": []object{{
				"name":  "web",
				"image": fmt.Sprintf("registry.example.com/storefront/%s:v1.%d.%d", name, i%37, i%11),
				"args":  []string{"serve", "--listen=:8080", "--config=/etc/storefront/config.yaml", "--shutdown-grace=30s"},
				"env": []object{
					{"name": "LOG_LEVEL", "value": "info"},
					{"name": "CACHE_URL", "value": "redis://cache.example.com:6379/" + strconv.Itoa(i%16)},
					{"name": "DATABASE_URL", "secret": name + "-database"},
				},
				"resources": object{"cpu": "500m", "memory": "512Mi"},
			}, {
				"name":      "metrics",
				"image":     "registry.example.com/platform/metrics-exporter:v2.4.1",
				"args":      []string{"--scrape=http://localhost:8080/metrics", "--listen=:9090"},
				"resources": object{"cpu": "50m", "memory": "64Mi"},
			}},
			"routes": []object{
				{"host": name + ".shop.example.com", "path": "/", "container": "web", "port": 8080},
				{"host": name + ".internal.example.com", "path": "/metrics", "container": "metrics", "port": 9090},
			},
		},
	}
}
