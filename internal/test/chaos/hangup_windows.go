package main

import "errors"

func askToHangUp(int) error { return errors.ErrUnsupported }

func hangUpOnRequest([]string) {}
