"""lite refuses a Ray that it cannot keep on loopback. This Ray is a mock, and opens no socket."""

import sys
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

import lite
from lite.serving import on_ray
from lite.workers import cluster

CONSTANTS, REPLICA = "ray._private.ray_constants", "ray.serve._private.replica"


class Process:
    def __init__(self, name):
        self.name, self.below, self.hosts = lambda: name, [], ["127.0.0.1", "::ffff:127.0.0.1"]

    def children(self, recursive=False):
        return self.below + [p for child in self.below * recursive for p in child.children(True)]

    def net_connections(self, kind):
        return [SimpleNamespace(laddr=(host, 4321), status="LISTEN") for host in self.hosts]


@pytest.fixture
def ray(monkeypatch):
    ray = Mock(__version__="9.9", own=Process("driver"), worker=Process("worker"))
    (raylet := Process("raylet")).below.append(ray.worker)
    ray.init.side_effect = lambda *_, **__: ray.own.below.append(raylet)
    ray.is_initialized.return_value = False
    ray.util.get_node_ip_address.return_value = "127.0.0.1"
    ray.serve.Application, ray.serve.status.return_value.proxies = str, {}
    psutil = Mock(Process=lambda: ray.own, CONN_LISTEN="LISTEN", NoSuchProcess=ProcessLookupError)
    modules = {"ray": ray, "psutil": psutil, CONSTANTS: SimpleNamespace(ENABLE_RAY_CLUSTER=True)}
    modules[REPLICA] = SimpleNamespace(add_port_to_grpc_server=lambda server, at: at)
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    for module in (cluster, on_ray):
        monkeypatch.setattr(module, "require_ray", Mock())
    monkeypatch.setattr(on_ray, "_require_room", Mock())
    return ray


def refusal():
    with (
        pytest.raises(lite.Error, match=r"cannot keep Ray 9\.9 on loopback") as caught,
        lite.serving.start("an application", port=0),
    ):
        pass
    return str(caught.value)


def test_a_ray_that_stays_on_loopback_starts(ray):
    with lite.serving.start("an application", port=0):
        assert sys.modules[CONSTANTS].ENABLE_RAY_CLUSTER is False
    assert ray.serve.run.called and sys.modules[CONSTANTS].ENABLE_RAY_CLUSTER is True


def test_without_its_switch_no_cluster_starts(ray):
    del sys.modules[CONSTANTS].ENABLE_RAY_CLUSTER
    assert "ENABLE_RAY_CLUSTER" in refusal() and not ray.init.called


def test_without_its_hook_serve_does_not_start(ray):
    del sys.modules[REPLICA].add_port_to_grpc_server
    assert "add_port_to_grpc_server" in refusal() and not ray.serve.start.called


def test_nor_with_haproxy(ray, monkeypatch):
    monkeypatch.setenv("RAY_SERVE_ENABLE_HA_PROXY", "1")
    assert "HA_PROXY" in refusal() and not ray.serve.start.called


def test_a_node_with_another_address_is_stopped(ray):
    ray.util.get_node_ip_address.return_value = "192.0.2.1"
    assert "has the address 192.0.2.1" in refusal() and ray.shutdown.called


@pytest.mark.parametrize("with_serve", [False, True])
def test_a_process_that_listens_elsewhere_is_stopped(ray, with_serve):
    ray.serve.run.side_effect = lambda *_, **__: ray.worker.hosts.append("::")
    ray.worker.hosts += [] if with_serve else ["::"]
    assert "worker listens on ::, port 4321" in refusal()
    assert ray.shutdown.called and ray.serve.run.called == ray.serve.shutdown.called == with_serve


@pytest.mark.parametrize("wanted", ["[::]:0", "0.0.0.0:0"])
def test_a_replica_keeps_to_loopback_or_is_unhealthy(ray, wanted):
    replica = on_ray._Replica(None)
    assert sys.modules[REPLICA].add_port_to_grpc_server(None, wanted) == "127.0.0.1:0"
    replica.check_health()
    ray.own.hosts.append("0.0.0.0")
    with pytest.raises(lite.Error, match=r"listens on 0\.0\.0\.0"):
        replica.check_health()
