// Package openapi publishes the schemas and paths of the served kinds, as OpenAPI v2 and v3.
//
// No document is ever held whole. Each version of a kind is one compressed part, built when it is
// first asked for and shared by every later document that has it; an answer strings parts together.
package openapi

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/gzhttp"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kube-openapi/pkg/handler3"

	"rise.dev/rise/modules/apiserver/internal/discovery"
	"rise.dev/rise/modules/apiserver/internal/registry"
)

const (
	v2Path = "/openapi/v2"
	v3Path = "/openapi/v3"
	// cacheBytes bounds the compressed parts that are kept.
	cacheBytes = 32 << 20
)

// Handler serves OpenAPI.
type Handler struct {
	v2, v3 *dialect
	parts  *cache
	latest atomic.Pointer[index]

	editionLock sync.Mutex
	edition     []byte
}

// index says what the documents about one set of kinds hold.
type index struct {
	kinds *registry.Kinds
	all   contents
	// byPath has an entry for each version of each group, under a key such as apis/example.com/v1.
	byPath map[string]contents
}

// contents are the kinds in a document, and a hash that changes whenever the document does.
type contents struct {
	versions []*registry.Version
	hash     string
}

// New returns a Handler.
func New() *Handler {
	return &Handler{v2: newV2(), v3: newV3(), parts: newCache(cacheBytes)}
}

// Serve answers the paths under /openapi. On an error it has written nothing.
func (h *Handler) Serve(w http.ResponseWriter, r *http.Request, kinds *registry.Kinds) error {
	if err := discovery.CheckMethod(r); err != nil {
		return err
	}
	current, err := h.indexOf(r.Context(), kinds)
	if err != nil {
		return err
	}
	path := strings.TrimSuffix(r.URL.Path, "/")
	switch path {
	case v2Path:
		// This one document has every kind in it, so it is worth compressing on the way.
		gzhttp.GzipHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			err = h.serveDocument(w, r, h.v2, current.all, false)
		}))(w, r)
		return err
	case v3Path:
		return discovery.ServeJSON(w, r, current.links())
	}
	name := strings.TrimPrefix(path, v3Path+"/")
	found, ok := current.byPath[name]
	if !ok {
		return discovery.ErrNotFound
	}
	hash := r.URL.Query().Get("hash")
	if hash != "" && hash != found.hash {
		http.Redirect(w, r, link(name, found), http.StatusMovedPermanently) //nolint:gosec // name is a key of byPath
		return nil
	}
	return h.serveDocument(w, r, h.v3, found, hash != "")
}

func (h *Handler) serveDocument(w http.ResponseWriter, r *http.Request, d *dialect, wanted contents, immutable bool) error {
	offers := []string{runtime.ContentTypeJSON, d.protobufType, d.formerProtobufType}
	mediaType, _, err := discovery.Negotiate(r, offers, func(map[string]string) bool { return true })
	if err != nil {
		return err
	}
	f, etag := format{dialect: d}, strconv.Quote(wanted.hash)
	if mediaType != runtime.ContentTypeJSON {
		f.protobuf, mediaType, etag = true, d.protobufType, strconv.Quote(wanted.hash+"-protobuf")
	}
	if r.Header.Get("If-None-Match") == etag {
		wanted.versions = nil // the answer is 304, for which nothing need be built
	}
	body, err := h.assemble(r.Context(), f, wanted.versions)
	if err != nil {
		return err
	}
	if immutable {
		w.Header().Set("Cache-Control", "public, immutable")
		w.Header().Set("Expires", time.Now().AddDate(1, 0, 0).UTC().Format(http.TimeFormat))
	}
	discovery.Send(w, r, mediaType, etag, body)
	return nil
}

func (h *Handler) indexOf(ctx context.Context, kinds *registry.Kinds) (*index, error) {
	if latest := h.latest.Load(); latest != nil && latest.kinds == kinds {
		return latest, nil
	}
	edition, err := h.editionOf(ctx, kinds)
	if err != nil {
		return nil, err
	}
	made, whole := &index{kinds: kinds, byPath: map[string]contents{}}, sha256.New()
	for _, group := range discovery.Groups(kinds) {
		for _, served := range group.Versions {
			text := append([]byte(nil), edition...)
			for _, version := range served.Resources {
				text = append(text, identity(version)...)
			}
			hash := sha256.Sum256(text)
			whole.Write(hash[:])
			made.byPath[served.Path[1:]] = contents{versions: served.Resources, hash: fmt.Sprintf("%X", hash)}
			made.all.versions = append(made.all.versions, served.Resources...)
		}
	}
	made.all.hash = fmt.Sprintf("%X", whole.Sum(nil))
	h.latest.Store(made)
	return made, nil
}

// editionOf digests what this program publishes about its built-in kinds. Clients keep a hashed
// URL for ever, so every hash includes it: it is the same on each replica, and changes with an
// upgrade that describes kinds differently.
func (h *Handler) editionOf(ctx context.Context, kinds *registry.Kinds) ([]byte, error) {
	h.editionLock.Lock()
	defer h.editionLock.Unlock()
	if h.edition != nil {
		return h.edition, nil
	}
	var versions []*registry.Version
	for _, kind := range kinds.BuiltIn() {
		versions = append(versions, kind.Versions...)
	}
	body, err := h.assemble(ctx, format{dialect: h.v3}, versions)
	if err != nil {
		return nil, err
	}
	digest := sha256.New()
	if _, err := io.Copy(digest, body); err != nil {
		return nil, err
	}
	h.edition = digest.Sum(nil)
	return h.edition, nil
}

// identity is equal for versions that are described alike. Unlike a pointer it keeps no kind alive.
func identity(version *registry.Version) string {
	kind := version.Kind
	return fmt.Sprintf("%s %s %s %s %q\n", version.Type.APIVersion, kind.Names.Plural, kind.Names.Kind, kind.Names.ListKind, kind.Origin)
}

func (x *index) links() handler3.OpenAPIV3Discovery {
	links := handler3.OpenAPIV3Discovery{Paths: make(map[string]handler3.OpenAPIV3DiscoveryGroupVersion, len(x.byPath))}
	for name, found := range x.byPath {
		links.Paths[name] = handler3.OpenAPIV3DiscoveryGroupVersion{ServerRelativeURL: link(name, found)}
	}
	return links
}

func link(name string, found contents) string { return v3Path + "/" + name + "?hash=" + found.hash }
