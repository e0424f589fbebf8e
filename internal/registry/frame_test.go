package registry_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/viewfold/viewfold/internal/registry"
)

func FuzzUnframe(f *testing.F) {
	for _, data := range []string{"", "\x00\x00\x00\x00\x07a", "\x010123456789abcdefa", "\x01abcdef", "{}"} {
		f.Add([]byte(data))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		ref, body, err := registry.Unframe(data, nil)
		require.Equal(t, registry.Framed(data), err == nil)
		if err != nil {
			return
		}
		prefix, found := bytes.CutSuffix(data, body)
		require.True(t, found)
		inHeader, same, err := registry.Unframe(body, prefix)
		require.NoError(t, err)
		require.Equal(t, ref, inHeader)
		require.Equal(t, body, same)
	})
}
