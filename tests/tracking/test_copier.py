import numpy as np

from fusiond.engine.copier import SMALL, Copier
from fusiond.sim import Scene
from tests.tracking.world import follow, states


def test_memory_is_used_again_only_once_its_copy_is_gone():
    copier, sources = Copier(), [bytes([n]) * SMALL for n in range(3)]
    first, second = (copier.copy(memoryview(source)) for source in sources[:2])
    freed = first.obj
    del first
    third = copier.copy(memoryview(sources[2]))
    assert third.obj is freed
    assert [second, third] == sources[1:]


def test_a_scene_with_large_snapshots_rewinds_exactly():
    scene = Scene(objects=400, duration=2.0, form="bins")
    late = scene.model_copy(update={"radar_delay": 0.1, "jitter": 0.2})
    ordered, rewound = (follow(each.messages(), scene.config())[-1] for each in (scene, late))
    assert len(ordered.table) > 350
    np.testing.assert_array_equal(states(rewound), states(ordered))
