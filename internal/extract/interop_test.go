//go:build interop

package extract_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/cell"
	"github.com/viewfold/viewfold/internal/extract"
)

const (
	peerDir = "../../testdata/avro/"
	venv    = "../../.cache/avro-venv"
)

func run(t *testing.T, input, program string, args ...string) []byte {
	t.Helper()
	var errors bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &errors
	output, err := cmd.Output()
	require.NoError(t, err, errors.String())
	return output
}

// keyOf makes JSON texts equal whose values are, to the last digit.
func keyOf(text string) string { return cell.JSONB.Text(cell.JSONB.Key(must(cell.JSONB.Parse(text)))) }

func TestConfluentsPythonClientAndViewfoldReadEachOther(t *testing.T) {
	run(t, "", "python3", "-m", "venv", venv)
	run(t, "", venv+"/bin/pip", "install", "--quiet", "--requirement", peerDir+"requirements.txt")
	w := newWorld(t)
	written := run(t, "", venv+"/bin/python", peerDir+"peer.py", "write", w.fake.URL())

	r, writer := w.read(event("Book", "$value jsonb")), must(w.registry().Latest(t.Context(), "books-value"))
	var ours strings.Builder
	inHeader := 0
	for line := range bytes.Lines(written) {
		var theirs struct {
			extract.Message
			Plain string
		}
		require.NoError(t, json.Unmarshal(line, &theirs))
		require.Equal(t, keyOf(theirs.Plain), keyOf(r.show(r.result(&theirs.Message).Matches)))
		inHeader += len(theirs.Headers)
		ours.WriteString(base64.StdEncoding.EncodeToString(must(writer.EncodeJSON([]byte(theirs.Plain)))) + "\n")
	}
	require.Equal(t, 250, inHeader, "every second record names its schema by a GUID in a header")
	run(t, ours.String(), venv+"/bin/python", peerDir+"peer.py", "read", w.fake.URL())
}
