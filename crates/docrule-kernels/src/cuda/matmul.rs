//! Matmuls of bf16 matrices, accumulated in single precision, by cuBLASLt.

use std::{
    collections::{HashMap, hash_map::Entry},
    ffi::c_void,
    sync::Arc,
};

use candle_core::{
    Error, Result,
    cuda::{
        WrapErr,
        cudarc::{
            cublaslt::{
                result as lt,
                sys::{
                    self, cublasLtEpilogue_t as EpilogueKind,
                    cublasLtMatmulDescAttributes_t as Attribute,
                    cublasLtMatmulPreferenceAttributes_t as Preference, cudaDataType_t as DataType,
                },
            },
            driver::CudaStream,
        },
    },
};

use super::memory::{Address, Addressable, Buffer};

/// The workspace that cuBLAS recommends for Hopper.
const WORKSPACE_BYTES: usize = 32 << 20;

/// The row counts change at every step, so the cache of plans is cleared at this size.
const MAX_PLANS: usize = 1024;

/// A view of a row-major matrix in device memory.
#[derive(Clone, Copy)]
pub struct DeviceMatrix {
    start: Address,
    layout: Layout,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Layout {
    /// The number of rows as stored, before any transposition.
    row_count: usize,
    column_count: usize,
    /// The distance between the starts of consecutive rows, in elements.
    pitch: usize,
    /// The size of an element: 2 for bf16, and 4 for `f32`.
    element_bytes: usize,
    is_transposed: bool,
    /// Whether every row is aligned to 16 bytes, as the fast algorithms require.
    is_aligned: bool,
}

impl DeviceMatrix {
    pub fn new<T>(buffer: &Buffer<T>, row_count: usize, column_count: usize) -> Self {
        Self::new_strided(buffer, 0, [row_count, column_count], column_count)
    }

    /// Views `buffer` from the element `offset` on, with rows that start `pitch` elements apart.
    pub fn new_strided<T>(
        buffer: &Buffer<T>,
        offset: usize,
        shape: [usize; 2],
        pitch: usize,
    ) -> Self {
        let [row_count, column_count] = shape;
        assert!(
            column_count <= pitch
                && offset + (row_count - 1) * pitch + column_count <= buffer.len()
        );
        let start = buffer.get_address(offset);
        let element_bytes = size_of::<T>();
        let is_aligned = start.0.is_multiple_of(16) && (pitch * element_bytes).is_multiple_of(16);
        let layout = Layout {
            row_count,
            column_count,
            pitch,
            element_bytes,
            is_transposed: false,
            is_aligned,
        };
        Self { start, layout }
    }

    pub fn transpose(self) -> Self {
        Self {
            layout: Layout {
                is_transposed: !self.layout.is_transposed,
                ..self.layout
            },
            ..self
        }
    }
}

impl Layout {
    /// Returns a slightly larger layout, under which similar layouts share a cached algorithm.
    /// Selecting an algorithm takes longer than most of these matmuls.
    fn round_up(self) -> Self {
        let round = |size: usize| size.next_multiple_of(if size > 1024 { 256 } else { 64 });
        let column_count = round(self.column_count);
        Self {
            row_count: round(self.row_count),
            column_count,
            pitch: column_count + usize::from(!self.is_aligned),
            ..self
        }
    }

    fn get_alignment(self) -> u32 {
        if self.is_aligned {
            16
        } else {
            self.element_bytes as u32
        }
    }

    /// Creates the descriptor of the transpose, because cuBLAS is column-major.
    fn create_descriptor(self) -> Result<OwnedDescriptor<sys::cublasLtMatrixLayout_t>> {
        let data_type = if self.element_bytes == 2 {
            DataType::CUDA_R_16BF
        } else {
            DataType::CUDA_R_32F
        };
        let layout = lt::create_matrix_layout(
            data_type,
            self.column_count as u64,
            self.row_count as u64,
            self.pitch as i64,
        );
        Ok(OwnedDescriptor {
            raw: layout.map_err(wrap_error)?,
            destroy: lt::destroy_matrix_layout,
        })
    }
}

/// How the result of a matmul is written to its output.
#[derive(Clone, Copy)]
pub enum Epilogue {
    Overwrite,
    Accumulate,
    /// Overwrites the output, after adding a bias of the output's element type to each row.
    Bias(Address),
    /// Like [`Epilogue::Bias`], followed by the tanh approximation of GELU, whose error is below 5e-4.
    BiasGelu(Address),
}

/// Everything that determines a matmul's algorithm, with the operands in cuBLAS's order.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct MatmulProblem {
    a: Layout,
    b: Layout,
    output: Layout,
    epilogue: EpilogueKind,
}

impl MatmulProblem {
    fn round_up(self) -> Self {
        Self {
            a: self.a.round_up(),
            b: self.b.round_up(),
            output: self.output.round_up(),
            ..self
        }
    }
}

/// The cuBLASLt descriptors of a [`MatmulProblem`].
struct Descriptors {
    operation: OwnedDescriptor<sys::cublasLtMatmulDesc_t>,
    a: OwnedDescriptor<sys::cublasLtMatrixLayout_t>,
    b: OwnedDescriptor<sys::cublasLtMatrixLayout_t>,
    output: OwnedDescriptor<sys::cublasLtMatrixLayout_t>,
}

impl Descriptors {
    fn new(problem: MatmulProblem) -> Result<Self> {
        let compute_type = sys::cublasComputeType_t::CUBLAS_COMPUTE_32F;
        let raw = lt::create_matmul_desc(compute_type, DataType::CUDA_R_32F).map_err(wrap_error)?;
        let descriptors = Self {
            operation: OwnedDescriptor {
                raw,
                destroy: lt::destroy_matmul_desc,
            },
            a: problem.a.create_descriptor()?,
            b: problem.b.create_descriptor()?,
            output: problem.output.create_descriptor()?,
        };
        descriptors.set_attribute(
            Attribute::CUBLASLT_MATMUL_DESC_TRANSA,
            i32::from(problem.a.is_transposed),
        )?;
        descriptors.set_attribute(
            Attribute::CUBLASLT_MATMUL_DESC_TRANSB,
            i32::from(problem.b.is_transposed),
        )?;
        descriptors.set_attribute(Attribute::CUBLASLT_MATMUL_DESC_EPILOGUE, problem.epilogue)?;
        Ok(descriptors)
    }

    fn set_attribute<T>(&self, attribute: Attribute, value: T) -> Result<()> {
        let pointer = (&raw const value).cast();
        // SAFETY: the descriptor is alive, and cuBLASLt checks the size against the attribute's.
        unsafe {
            lt::set_matmul_desc_attribute(self.operation.raw, attribute, pointer, size_of::<T>())
        }
        .map_err(wrap_error)
    }
}

/// A problem's descriptors, and the algorithm that runs it.
struct MatmulPlan {
    descriptors: Descriptors,
    algorithm: sys::cublasLtMatmulAlgo_t,
}

/// A device's cuBLASLt handle and its caches. The algorithm of a problem depends on that problem
/// alone, so a resumed run rounds as an uninterrupted one does.
pub struct MatmulContext {
    handle: sys::cublasLtHandle_t,
    workspace: Buffer<u8>,
    /// The algorithm of each rounded-up problem, or `None` if cuBLASLt has none for it.
    algorithms: HashMap<MatmulProblem, Option<sys::cublasLtMatmulAlgo_t>>,
    plans: HashMap<MatmulProblem, MatmulPlan>,
}

// SAFETY: cuBLASLt's handles and descriptors may be used from any thread.
unsafe impl Send for MatmulContext {}

impl MatmulContext {
    pub fn new(stream: &Arc<CudaStream>) -> Result<Self> {
        Ok(Self {
            handle: lt::create_handle().map_err(wrap_error)?,
            workspace: stream.alloc_zeros(WORKSPACE_BYTES).w()?,
            algorithms: HashMap::new(),
            plans: HashMap::new(),
        })
    }
}

/// Asks cuBLASLt's heuristic for the fastest algorithm.
fn find_algorithm(
    handle: sys::cublasLtHandle_t,
    problem: MatmulProblem,
) -> Result<sys::cublasLtMatmulAlgo_t> {
    let Descriptors {
        operation,
        a,
        b,
        output,
    } = Descriptors::new(problem)?;
    let raw = lt::create_matmul_pref().map_err(wrap_error)?;
    let preference = OwnedDescriptor {
        raw,
        destroy: lt::destroy_matmul_pref,
    };
    // The other schemes of split-K accumulate in the output's type, which may be bf16.
    let reduction = sys::cublasLtReductionScheme_t::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE as u32;
    let limits = [
        (
            Preference::CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
            reduction,
        ),
        (
            Preference::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
            problem.a.get_alignment(),
        ),
        (
            Preference::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
            problem.b.get_alignment(),
        ),
        (
            Preference::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
            problem.output.get_alignment(),
        ),
        (
            Preference::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
            problem.output.get_alignment(),
        ),
    ];
    let workspace_bytes = WORKSPACE_BYTES as u64;
    // SAFETY: the descriptors are alive. The workspace's size is a `u64`, and the limits are `u32`.
    let heuristic = unsafe {
        let name = Preference::CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES;
        lt::set_matmul_pref_attribute(preference.raw, name, (&raw const workspace_bytes).cast(), 8)
            .map_err(wrap_error)?;
        for (name, value) in limits {
            lt::set_matmul_pref_attribute(preference.raw, name, (&raw const value).cast(), 4)
                .map_err(wrap_error)?;
        }
        lt::get_matmul_algo_heuristic(
            handle,
            operation.raw,
            a.raw,
            b.raw,
            output.raw,
            output.raw,
            preference.raw,
        )
    };
    Ok(heuristic.map_err(wrap_error)?.algo)
}

impl MatmulContext {
    /// Queues `lhs · rhs` on `stream`, for bf16 operands and an `output` of bf16 or `f32`.
    pub fn launch_matmul(
        &mut self,
        stream: &CudaStream,
        lhs: DeviceMatrix,
        rhs: DeviceMatrix,
        output: DeviceMatrix,
        epilogue: Epilogue,
    ) -> Result<()> {
        let (epilogue_kind, bias) = match epilogue {
            Epilogue::Overwrite | Epilogue::Accumulate => {
                (EpilogueKind::CUBLASLT_EPILOGUE_DEFAULT, None)
            }
            Epilogue::Bias(bias) => (EpilogueKind::CUBLASLT_EPILOGUE_BIAS, Some(bias)),
            Epilogue::BiasGelu(bias) => (EpilogueKind::CUBLASLT_EPILOGUE_GELU_BIAS, Some(bias)),
        };
        // cuBLAS computes the transpose of the result, rhsᵀ · lhsᵀ.
        let problem = MatmulProblem {
            a: rhs.layout,
            b: lhs.layout,
            output: output.layout,
            epilogue: epilogue_kind,
        };
        stream.context().bind_to_thread().w()?;
        let Self {
            handle,
            ref workspace,
            ref mut algorithms,
            ref mut plans,
        } = *self;
        if plans.len() >= MAX_PLANS {
            plans.clear();
        }
        let plan = match plans.entry(problem) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let rounded_algorithm = algorithms
                    .entry(problem.round_up())
                    .or_insert_with_key(|&rounded| find_algorithm(handle, rounded).ok());
                let algorithm =
                    rounded_algorithm.map_or_else(|| find_algorithm(handle, problem), Ok)?;
                entry.insert(MatmulPlan {
                    descriptors: Descriptors::new(problem)?,
                    algorithm,
                })
            }
        };
        if let Some(bias) = bias {
            plan.descriptors
                .set_attribute(Attribute::CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias.0)?;
        }
        let alpha = 1f32;
        let beta = f32::from(matches!(epilogue, Epilogue::Accumulate));
        // SAFETY: `DeviceMatrix::new_strided` has checked each view against its buffer, and cuBLASLt checks
        // that their sizes agree.
        let launch = |plan: &MatmulPlan| unsafe {
            let MatmulPlan {
                descriptors,
                algorithm,
            } = plan;
            lt::matmul(
                handle,
                descriptors.operation.raw,
                (&raw const alpha).cast(),
                (&raw const beta).cast(),
                rhs.start.0 as *const c_void,
                descriptors.a.raw,
                lhs.start.0 as *const c_void,
                descriptors.b.raw,
                output.start.0 as *const c_void,
                descriptors.output.raw,
                output.start.0 as *mut c_void,
                descriptors.output.raw,
                algorithm,
                workspace.get_address(0).0 as *mut c_void,
                WORKSPACE_BYTES,
                stream.cu_stream().cast(),
            )
        };
        // The rounded problem's algorithm rejects sizes that it does not support before it
        // launches anything. The plan then stores the algorithm of the exact problem.
        if launch(plan).is_err() {
            plan.algorithm = find_algorithm(handle, problem)?;
            launch(plan).map_err(wrap_error)?;
        }
        Ok(())
    }
}

fn wrap_error(cause: lt::CublasError) -> Error {
    Error::Cuda(Box::new(cause))
}

/// A descriptor, and the function that destroys it.
struct OwnedDescriptor<T: Copy> {
    raw: T,
    destroy: unsafe fn(T) -> std::result::Result<(), lt::CublasError>,
}

impl<T: Copy> Drop for OwnedDescriptor<T> {
    fn drop(&mut self) {
        // SAFETY: this is the only owner. A failure would leak a few bytes.
        let _ = unsafe { (self.destroy)(self.raw) };
    }
}
