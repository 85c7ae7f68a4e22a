//! Opens a GPU, allocates its memory, and launches kernels on it.

use std::{
    collections::HashMap,
    ffi::c_void,
    sync::{Arc, LazyLock, Mutex},
};

use candle_core::{
    CudaDevice, CudaStorage, Device, Result, Shape, Storage, Tensor, bail,
    cuda::{
        DeviceId, WrapErr,
        cudarc::driver::{CudaFunction, CudaStream, DeviceRepr, ValidAsZeroBits, result, sys},
    },
    op::BackpropOp,
};

use super::{
    arguments::KernelArg,
    matmul::{DeviceMatrix, Epilogue, MatmulContext},
    memory::Buffer,
};

const PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/all.ptx"));

/// The driver copies up to this many bytes from pageable memory without synchronizing the stream.
const UPLOAD_CHUNK_BYTES: usize = 1 << 16;

/// A CUDA device with its streams and its loaded kernels.
pub struct Gpu {
    device: CudaDevice,
    pub(super) stream: Arc<CudaStream>,
    kernels: HashMap<&'static str, CudaFunction>,
    /// The stream that copies results to the host while `stream` computes.
    pub(super) download_stream: Arc<CudaStream>,
    matmul_context: Mutex<MatmulContext>,
}

/// Opens GPU number `index` with a new stream, which all threads that use the device share.
pub fn open_device(index: usize) -> Result<Device> {
    let device = CudaDevice::new_with_stream(index)?;
    let context = device.cuda_stream().context().clone();
    let (major, minor) = context.compute_capability().w()?;
    if major < 8 {
        bail!("the GPU has compute capability {major}.{minor}, but bf16 requires 8.0 or later");
    }
    // SAFETY: a tensor belongs to one device. Only a download reads it on a second stream, and
    // waits for an event first.
    unsafe { device.disable_event_tracking() };
    // Some virtual GPUs have no memory pool. cudarc then allocates synchronously.
    if context.has_async_alloc() {
        // By default the pool releases its free memory at every synchronization.
        let mut release_threshold = u64::MAX;
        let attribute = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
        // SAFETY: the device is open, and this attribute is a `u64`.
        unsafe {
            let pool = result::device::get_default_mem_pool(context.cu_device()).w()?;
            let value = (&raw mut release_threshold).cast();
            result::mem_pool::set_attribute(pool, attribute, value).w()?;
        }
    }
    let device = Device::Cuda(device);
    Gpu::for_device(&device)?;
    Ok(device)
}

impl Gpu {
    /// Returns the `Gpu` of `device`. The first call loads the kernels, which are never unloaded.
    pub fn for_device(device: &Device) -> Result<&'static Self> {
        static GPUS: LazyLock<Mutex<HashMap<DeviceId, &'static Gpu>>> =
            LazyLock::new(Mutex::default);
        let device = device.as_cuda_device()?;
        let mut gpus = GPUS.lock().expect("no code panics while it holds the lock");
        if let Some(gpu) = gpus.get(&device.id()) {
            return Ok(gpu);
        }
        let stream = device.cuda_stream();
        let module = stream.context().load_module(PTX.into()).w()?;
        let names = PTX
            .split(".entry ")
            .skip(1)
            .filter_map(|definition| definition.split('(').next());
        let kernels = names.map(|name| Ok((name, module.load_function(name).w()?)));
        let gpu = Box::leak(Box::new(Self {
            device: device.clone(),
            kernels: kernels.collect::<Result<_>>()?,
            download_stream: stream.context().new_stream().w()?,
            matmul_context: MatmulContext::new(&stream)?.into(),
            stream,
        }));
        gpus.insert(device.id(), gpu);
        Ok(gpu)
    }

    /// Allocates `count` uninitialized elements, for a kernel to fill.
    pub fn allocate<T: DeviceRepr>(&self, count: usize) -> Result<Buffer<T>> {
        // SAFETY: any bits are a valid number, so an element that no kernel wrote is only incorrect.
        unsafe { self.device.alloc(count.max(1)) }
    }

    pub fn allocate_zeros<T: DeviceRepr + ValidAsZeroBits>(
        &self,
        count: usize,
    ) -> Result<Buffer<T>> {
        self.device.alloc_zeros(count.max(1))
    }

    /// Copies `values` from the host to a new buffer.
    pub fn upload<T: DeviceRepr>(&self, values: &[T]) -> Result<Buffer<T>> {
        let mut buffer = self.allocate(values.len())?;
        let chunk_size = UPLOAD_CHUNK_BYTES / size_of::<T>();
        for (chunk, start) in values.chunks(chunk_size).zip((0..).step_by(chunk_size)) {
            self.stream
                .memcpy_htod(chunk, &mut buffer.slice_mut(start..))
                .w()?;
        }
        Ok(buffer)
    }

    pub(super) fn wrap_storage(&self, buffer: Buffer<f32>) -> CudaStorage {
        CudaStorage::wrap_cuda_slice(buffer, self.device.clone())
    }

    /// Wraps `buffer` in an untracked tensor of `shape`.
    pub fn wrap_tensor(&self, buffer: Buffer<f32>, shape: impl Into<Shape>) -> Tensor {
        Tensor::from_storage(
            Storage::Cuda(self.wrap_storage(buffer)),
            shape,
            BackpropOp::none(),
            false,
        )
    }

    /// Queues the kernel `name`. The caller must ensure that `args` match the kernel's signature and
    /// that their buffers are large enough; `cargo xtask gpu` tests both.
    pub fn launch(&self, name: &str, grid: Grid, args: &[&dyn KernelArg]) -> Result<()> {
        let Some(kernel) = self.kernels.get(name) else {
            bail!("there is no CUDA kernel named {name}")
        };
        let encoded: Option<Vec<_>> = args.iter().map(|arg| arg.encode()).collect();
        let (Some(mut encoded), [Ok(x), Ok(y), Ok(z)]) =
            (encoded, grid.block_counts.map(u32::try_from))
        else {
            bail!("the CUDA kernel {name} supports fewer than 2³² elements; reduce the batch size");
        };
        if x == 0 || y == 0 || z == 0 {
            return Ok(());
        }
        let mut pointers: Vec<*mut c_void> = encoded
            .iter_mut()
            .map(|words| words.as_mut_ptr().cast())
            .collect();
        self.stream.context().bind_to_thread().w()?;
        let block_shape = (grid.threads_per_block as u32, 1, 1);
        let shared_bytes = grid.shared_bytes as u32;
        // SAFETY: the caller ensures that the arguments match. The driver copies them before it returns.
        unsafe {
            let function = kernel.cu_function();
            let stream = self.stream.cu_stream();
            result::launch_kernel(
                function,
                (x, y, z),
                block_shape,
                shared_bytes,
                stream,
                &mut pointers,
            )
            .w()
        }
    }

    /// Queues `lhs · rhs` for bf16 operands and an `output` of bf16 or `f32`.
    pub fn matmul(
        &self,
        lhs: DeviceMatrix,
        rhs: DeviceMatrix,
        output: DeviceMatrix,
        epilogue: Epilogue,
    ) -> Result<()> {
        // The lock is held throughout, since a matmul may be several launches that share the workspace.
        let mut context = self
            .matmul_context
            .lock()
            .expect("no code panics while it holds the lock");
        context.launch_matmul(&self.stream, lhs, rhs, output, epilogue)
    }
}

/// The launch configuration of a kernel.
#[derive(Clone, Copy)]
pub struct Grid {
    block_counts: [usize; 3],
    threads_per_block: usize,
    /// The size of each block's dynamic shared memory.
    shared_bytes: usize,
}

impl Grid {
    /// Creates a grid of up to three dimensions, with `block_counts[i]` blocks along dimension `i`.
    pub fn new<const N: usize>(block_counts: [usize; N], threads_per_block: usize) -> Self {
        Self {
            block_counts: std::array::from_fn(|axis| *block_counts.get(axis).unwrap_or(&1)),
            threads_per_block,
            shared_bytes: 0,
        }
    }

    /// Creates a one-dimensional grid of at least `thread_count` threads.
    pub fn from_thread_count(thread_count: usize) -> Self {
        Self::new([thread_count.div_ceil(256)], 256)
    }

    pub fn with_shared_bytes(self, shared_bytes: usize) -> Self {
        Self {
            shared_bytes,
            ..self
        }
    }
}
