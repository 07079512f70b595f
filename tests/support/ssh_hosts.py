"""Hosts that each have a real sshd, a name and a network of their own. Nothing else can be reached from them."""

import os
import signal
import subprocess
from pathlib import Path

SERVER = """
HostKey {folder}/host_key
AuthorizedKeysFile {folder}/key.pub
PidFile none
StrictModes no
UsePAM no
PermitRootLogin yes
MaxStartups 100
KexAlgorithms curve25519-sha256
SetEnv HOME={folder}/home {variables}
"""

CLIENT = """
Host *
  IdentityFile {folder}/key
  IdentitiesOnly yes
  UserKnownHostsFile {folder}/known_hosts
  GlobalKnownHostsFile /dev/null
  HostKeyAlias every-host
  LogLevel ERROR
"""

# The login machine, which is also the switch.
HUB = """
set -e
ip link set lo up
ip link add switch type bridge
ip address add 192.0.2.254/24 dev switch
ip link set switch up
mount --bind hosts /etc/hosts
mount --bind nsswitch.conf /etc/nsswitch.conf
mount -t tmpfs none /run
mkdir /run/sshd
echo up
read -r _ || true
"""

HOST = """
set -e
hostname "$1"
ip link add wire type veth peer name "to-$1" netns "$3"
nsenter --net="/proc/$3/ns/net" ip link set "to-$1" master switch up
ip address add "$2/24" dev wire
ip link set lo up
ip link set wire up
exec /usr/sbin/sshd -D -e -f sshd_config
"""


class SshHosts:
    """They are called h0, h1 and so on. The name `nobody` has an address at which nothing answers."""

    def __init__(self, folder, count, variables=""):
        self.folder, self.names, self.servers = Path(folder), [f"h{index}" for index in range(count)], {}
        self.addresses = {name: f"192.0.2.{index + 1}" for index, name in enumerate(self.names)}
        self.write_files(variables)
        self.hub = self.start(["unshare", "--net", "--mount", "sh", "-c", HUB], stdout=subprocess.PIPE)
        assert self.hub.stdout.readline() == b"up\n"
        self.ssh = f"ssh -F {self.folder}/ssh_config"
        for name in self.names:
            self.start_host(name)
        for name in self.names:
            self.wait_for_server(name)

    def write_files(self, variables):
        folder = self.folder
        for key in "key", "host_key":
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        (folder / "home").mkdir()
        (folder / "known_hosts").write_text("every-host " + (folder / "host_key.pub").read_text())
        (folder / "sshd_config").write_text(SERVER.format(folder=folder, variables=variables))
        (folder / "ssh_config").write_text(CLIENT.format(folder=folder))
        (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nshadow: files\nhosts: files\n")
        lines = [f"{address} {name}\n" for name, address in self.addresses.items()]
        (folder / "hosts").write_text("127.0.0.1 localhost\n192.0.2.200 nobody\n" + "".join(lines))

    def start(self, words, **options):
        return subprocess.Popen(words, cwd=self.folder, stdin=subprocess.PIPE, **options)

    def start_host(self, name):
        words = ["unshare", "--net", "--mount", "--uts", "sh", "-c", HOST, "-", name, self.addresses[name]]
        with open(self.folder / f"{name}.log", "w") as log:
            self.servers[name] = self.start([*self.login(self.folder), *words, str(self.hub.pid)], stderr=log)

    def wait_for_server(self, name):
        server, log = self.servers[name], self.folder / f"{name}.log"
        while "Server listening on 0.0.0.0" not in log.read_text():
            try:
                server.wait(0.01)
            except subprocess.TimeoutExpired:
                continue
            raise RuntimeError(log.read_text())

    def login(self, folder):
        """A wrapper for a command on the login machine."""
        return ["nsenter", f"--target={self.hub.pid}", "--net", "--mount", "env", "-C", str(folder)]

    def run_on(self, name, *words, **options):
        enter = ["nsenter", f"--target={self.servers[name].pid}", "--net", "--mount"]
        return subprocess.run([*enter, *map(str, words)], check=True, **options)

    def processes(self, name):
        """All on that host but its sshd's listener, by pid."""
        server, found = self.servers[name].pid, {}
        network = os.readlink(f"/proc/{server}/ns/net")
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                if int(entry.name) != server and os.readlink(entry / "ns/net") == network:
                    found[int(entry.name)] = (entry / "comm").read_text().strip()
            except OSError:
                continue
        return found

    def kill_processes(self, name, but=None):
        for pid, command in self.processes(name).items():
            try:
                if command != but:
                    os.kill(pid, signal.SIGKILL)
            except ProcessLookupError:
                continue

    def close(self):
        for name, server in self.servers.items():
            self.kill_processes(name)
            server.kill()
            server.communicate()
        self.hub.communicate()
