package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	jsonType       = "application/json"
	mergePatchType = "application/merge-patch+json"
	applyType      = "application/apply-patch+yaml"

	// patience bounds every wait for the server, so that a stuck one fails the run.
	patience = 5 * time.Minute
	// streamWindow is how much of a streamed response is held at a time.
	streamWindow = 256 << 10
)

// object is a JSON object under construction.
type object = map[string]any

// call is a request and what its response must be.
type call struct {
	method      string // GET if empty
	path        string
	contentType string // JSON if empty
	accept      string // JSON if empty
	body        []byte

	status   int    // 200 if zero
	contains []byte // text that the response must hold
	items    int    // if not zero, how many of the workload's objects it must hold
	streamed bool   // the response is too large to keep
}

func post(path string, body object) call {
	return call{method: http.MethodPost, path: path, body: encode(body), status: http.StatusCreated}
}

func encode(body object) []byte {
	data, err := json.Marshal(body)
	if err != nil {
		panic(err) // Bodies hold only JSON's own types.
	}
	return data
}

// statusError is a response with another status code than the one wanted.
type statusError struct {
	code int
	body []byte
}

func (e *statusError) Error() string { return fmt.Sprintf("status %d: %s", e.code, e.body) }

func hasStatus(err error, code int) bool {
	status, ok := errors.AsType[*statusError](err)
	return ok && status.code == code
}

// client is one user's HTTP/2 connection to a server.
type client struct {
	config    *rest.Config
	transport *http.Transport
	sender    http.RoundTripper // transport with credentials
}

func loadKubeconfig(path string) (config *rest.Config, namespace string, err error) {
	raw, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}).Load()
	if err != nil {
		return nil, "", err
	}
	direct := clientcmd.NewDefaultClientConfig(*raw, &clientcmd.ConfigOverrides{})
	if config, err = direct.ClientConfig(); err != nil {
		return nil, "", fmt.Errorf("%s: %w", path, err)
	}
	if !strings.HasPrefix(config.Host, "https://") {
		return nil, "", fmt.Errorf("%s: server %s does not use TLS", path, config.Host)
	}
	config.Host = strings.TrimSuffix(config.Host, "/")
	namespace, _, err = direct.Namespace()
	return config, namespace, err
}

func newClient(config *rest.Config) (*client, error) {
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		TLSClientConfig:       tlsConfig,
		Proxy:                 config.Proxy,
		ForceAttemptHTTP2:     true,
		DisableCompression:    config.DisableCompression,
		TLSHandshakeTimeout:   patience,
		ResponseHeaderTimeout: patience,
	}
	sender, err := rest.HTTPWrappersForConfig(config, transport)
	return &client{config, transport, sender}, err
}

func (c *client) close() { c.transport.CloseIdleConnections() }

// request is a call that is ready to send, once.
type request struct {
	call
	http *http.Request
}

func (c *client) prepare(ctx context.Context, call call) (request, error) {
	prepared, err := http.NewRequestWithContext(ctx, call.method, c.config.Host+call.path, bytes.NewReader(call.body))
	if err != nil {
		return request{}, err
	}
	prepared.Header.Set("User-Agent", "bench")
	prepared.Header.Set("Accept", cmp.Or(call.accept, jsonType))
	if call.body != nil {
		prepared.Header.Set("Content-Type", cmp.Or(call.contentType, jsonType))
	}
	return request{call, prepared}, nil
}

func (r request) failed(err error) error { return fmt.Errorf("%s %s: %w", r.http.Method, r.path, err) }

// open sends a request and returns the body of a response with the right protocol and status.
func (c *client) open(r request) (io.ReadCloser, error) {
	response, err := c.sender.RoundTrip(r.http)
	if err != nil {
		return nil, r.failed(err)
	}
	if response.ProtoMajor == 2 && response.StatusCode == cmp.Or(r.status, http.StatusOK) {
		return response.Body, nil
	}
	defer response.Body.Close()
	if response.ProtoMajor != 2 {
		return nil, r.failed(fmt.Errorf("answered in %s, not HTTP/2", response.Proto))
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, 2048))
	return nil, r.failed(errors.Join(&statusError{response.StatusCode, bytes.TrimSpace(body)}, err))
}

// send checks the response to a request and, unless it is streamed, leaves it in buffer.
func (c *client) send(r request, buffer *bytes.Buffer) error {
	body, err := c.open(r)
	if err != nil {
		return err
	}
	defer body.Close()
	window := int64(math.MaxInt64)
	if r.streamed {
		window = streamWindow
	}
	items := 0
	for read := window; read == window; {
		buffer.Reset()
		if read, err = buffer.ReadFrom(io.LimitReader(body, window)); err != nil {
			return r.failed(err)
		}
		items += countObjects(buffer.Bytes())
	}
	if r.items != 0 && items != r.items {
		return r.failed(fmt.Errorf("got %d objects, want %d", items, r.items))
	}
	if !bytes.Contains(buffer.Bytes(), r.contains) {
		return r.failed(fmt.Errorf("the response lacks %s", r.contains))
	}
	return nil
}

func (c *client) do(ctx context.Context, call call, buffer *bytes.Buffer) error {
	r, err := c.prepare(ctx, call)
	if err != nil {
		return err
	}
	return c.send(r, buffer)
}

// check makes a call whose response is of no further use.
func (c *client) check(ctx context.Context, call call) error {
	return c.do(ctx, call, new(bytes.Buffer))
}

func (c *client) checkInOrder(ctx context.Context, calls []call) error {
	for _, call := range calls {
		if err := c.check(ctx, call); err != nil {
			return err
		}
	}
	return nil
}

func (c *client) decode(ctx context.Context, call call, into any) error {
	var buffer bytes.Buffer
	if err := c.do(ctx, call, &buffer); err != nil {
		return err
	}
	return json.Unmarshal(buffer.Bytes(), into)
}

// eventually retries until attempt succeeds, and reports its last error if it never does.
func eventually(ctx context.Context, attempt func() error) error {
	deadline := time.Now().Add(patience)
	for {
		err := attempt()
		if err == nil || time.Now().After(deadline) {
			return err
		}
		if interrupted := sleep(ctx, 100*time.Millisecond); interrupted != nil {
			return errors.Join(interrupted, err)
		}
	}
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(duration):
		return nil
	}
}
