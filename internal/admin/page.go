package admin

import (
	"embed"
	"net/http"
)

//go:embed page
var page embed.FS

// pageFiles names the types itself, as a system's table may have them wrong and nosniff is set.
var pageFiles = map[string]struct{ file, contentType string }{
	"/{$}":       {"index.html", "text/html; charset=utf-8"},
	"/style.css": {"style.css", "text/css; charset=utf-8"},
	"/icon.svg":  {"icon.svg", "image/svg+xml"},
	"/main.js":   {"main.js", javaScript},
	"/panels.js": {"panels.js", javaScript},
	"/chart.js":  {"chart.js", javaScript},
	"/text.js":   {"text.js", javaScript},
}

const javaScript = "text/javascript; charset=utf-8"

func routePage(mux *http.ServeMux) {
	for pattern, f := range pageFiles {
		mux.HandleFunc("GET "+pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", f.contentType)
			http.ServeFileFS(w, r, page, "page/"+f.file)
		})
	}
}
