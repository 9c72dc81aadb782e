package main

// The command takes every mechanism that a config can name.
import _ "github.com/inorder/inorder/consumer/kafkaio/mskiam"
