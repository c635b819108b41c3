import ctypes, functools
from ..sycl import queue as q
from ..sycl.queue import *
from ..sycl.queue import _Kernel,_BYTE
from . import kernel as K
from ..compiler.program import Program
@functools.cache
def _k(place): return {}
class DpexQueue(SyclQueue):
    def __init__(self, place, native=None):
        super().__init__(place, native); self.kernels=_k(place); self.schedule=self.schedule._replace(scans_in_waves=False)
    def build(self, plan, kind):
        if plan.primitive == "for_each":
            function, more = chunked.for_each_item, (PY_INT, PY_INT)
        else:
            function, more = chunked.fold_item, (PY_INT, PY_INT, ADDRESS, PY_INT)
        b = compiled(plan.primitive, ("dpex", function.__name__, kind), lambda: K.compile_entry(Program().entry(function, kind, *more, PY_INT)))
        n = self.place.dpctl.program.create_program_from_spirv(self.place.copier, b.code[1], "-cl-fp32-correctly-rounded-divide-sqrt").get_sycl_kernel(b.code[0])
        return _Kernel(b,n,Packer(kind,more))
    def _launch(self, kernel, job, steps):
        place=self.place
        check_pointers(place, (job.leaves[slot.position] for slot in job.plan.used))
        mailbox = allocate(place, (64+kernel.packer.struct.size,), _BYTE, "shared")
        status = ctypes.c_int.from_address(mailbox.address); status.value=0
        L=ctypes.c_longlong
        for items, more in steps:
            p=kernel.packer.pack(job.leaves, job.size, *more)
            ctypes.memmove(mailbox.address+64,p,len(p))
            self.native.submit(kernel.native,[L(1),L(4),mailbox.owner.block.handle[0],L(1),L(4),L(items)],[items],[1])
            if status.value: break
        tracing.record_kernel(job.plan.primitive, place.device, 1e-6)
        if status.value:
            raise kernel.binary.error(status.value, job)
