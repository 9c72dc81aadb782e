package testenv

import "os"

// Thorough reports whether INORDER_TEST_THOROUGH=1 asks for every seed and case on every store.
// Without it, the tests that have many share them out among the stores.
func Thorough() bool { return os.Getenv("INORDER_TEST_THOROUGH") == "1" }
