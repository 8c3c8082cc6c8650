"""The seccomp filter: what neither a change of user nor Landlock stops."""

import errno
import os
from typing import Any

REFUSED = {
    "the network": "socket socketpair io_uring_setup",
    "other processes": "ptrace process_vm_readv process_vm_writev process_madvise pidfd_open"
    " pidfd_getfd pidfd_send_signal tkill setpriority ioprio_set migrate_pages move_pages",
    "leaving the process group": "setsid setpgid execve execveat unshare setns",
    "memory or messages that outlast the worker": "memfd_create memfd_secret shmget shmat msgget"
    " msgsnd msgrcv semget semop mq_open add_key request_key keyctl",
    "changes to files that Landlock lets through": "chmod fchmod fchmodat fchmodat2 chown fchown"
    " lchown fchownat utime utimes utimensat futimesat setxattr lsetxattr fsetxattr setxattrat"
    " removexattr lremovexattr fremovexattr removexattrat truncate fallocate",
    "the kernel's wider surface": "bpf perf_event_open userfaultfd mount open_by_handle_at"
    " inotify_add_watch fanotify_init",
}
ON_ITSELF_ONLY = ("kill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")
ON_PID_ZERO_ONLY = ("prlimit64", "sched_setaffinity", "sched_setscheduler", "sched_setattr")
# Each would have the kernel signal a process of the caller's choosing.
SIGNAL_OWNERS = {"fcntl": (8, 15), "ioctl": (0x8901, 0x8902)}
CLONE_THREAD = 0x10000
LOW_32_BITS = 0xFFFFFFFF


class SyscallFilter:
    """Built once in the nursery, and finished and loaded in each worker."""

    def __init__(self) -> None:
        import pyseccomp

        self._seccomp = pyseccomp
        self._filter = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
        self._filter.set_attr(pyseccomp.Attr.CTL_TSYNC, 1)
        for name in " ".join(REFUSED.values()).split():
            self._refuse(name)
        for name in ON_PID_ZERO_ONLY:
            self._refuse(name, pyseccomp.Arg(0, pyseccomp.NE, 0))
        for name, commands in SIGNAL_OWNERS.items():
            for command in commands:
                self._refuse(name, pyseccomp.Arg(1, pyseccomp.MASKED_EQ, LOW_32_BITS, command))

    def load(self, may_fork: bool) -> None:
        seccomp = self._seccomp
        for name in ON_ITSELF_ONLY:
            self._refuse(name, seccomp.Arg(0, seccomp.NE, os.getpid()))
        if not may_fork:
            self._refuse("fork")
            self._refuse("vfork")
            self._refuse("clone", seccomp.Arg(0, seccomp.MASKED_EQ, CLONE_THREAD, 0))
            # A filter cannot read clone3's flags. Told that it is missing, libc uses clone.
            self._refuse("clone3", error=errno.ENOSYS)
        self._filter.load()

    def _refuse(self, name: str, *conditions: Any, error: int = errno.EPERM) -> None:
        # An older libseccomp does not know the newest names.
        if self._seccomp.resolve_syscall(self._seccomp.Arch.NATIVE, name) != -1:
            self._filter.add_rule(self._seccomp.ERRNO(error), name, *conditions)
