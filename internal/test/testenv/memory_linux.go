package testenv

import "syscall"

// memoryDir returns a directory in memory in which programs may run and the tests' files fit, or "".
func memoryDir() string {
	const dir, needed = "/dev/shm", 4 << 30
	var fs syscall.Statfs_t
	if syscall.Statfs(dir, &fs) != nil || fs.Flags&(syscall.MS_RDONLY|syscall.MS_NOEXEC) != 0 || fs.Bavail*uint64(fs.Bsize) < needed {
		return ""
	}
	return dir
}
