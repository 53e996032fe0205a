// Every attribute that is not part of an op's own definition. One record gives the attribute its
// typed key in C++ (ir/attributes.h), its rules in the verifier and its row in docs/ops.md.
//
// An op that a pass derives from another op inherits that op's attributes.

#ifndef INGOT_KEYS
#define INGOT_KEYS

// `holders` joins enumerators of `On` (ir/attributes.h) with '|'.
class Key<string key, string class_, string holders, string text> {
  string name = "ingot." # key;
  string type = class_;
  string summary = text;
  string allowed = holders;
  // A module's attribute in a new module, and in hand-written IR that omits it.
  string initial = "";
  string required = !if(!empty(initial), "none", holders);
  // The attribute exists from the end of the pass `from` until the pass `until` removes it.
  string from = "frontend";
  string until = "";
  // The least value of an integer.
  int least = 0;
}

class Flag<string key, string holders, string text> : Key<key, "mlir::UnitAttr", holders, text>;

class Bytes<string key, string text> : Key<key, "mlir::IntegerAttr", "module", text> {
  let required = "module";
  let from = "memory_plan";
}

// What the user asked for. The module holds it all, so any dump compiles on by itself.

let initial = [{#ingot.options<precision = f32, frozen = none, fp32_residuals = false, }] #
              [{loss_scaling = false, fusion = true, buffer_reuse = true, device = cpu>}] in
def kOptions : Key<"options", "OptionsAttr", "module", "The precision and the compiler's switches">;
def kFp8 : Flag<"fp8", "module", "The linear layers multiply in fp8">;
def kNf4 : Flag<"nf4", "module", "The weights of frozen linear layers are held in NF4">;
let initial = "#ingot.memory<recompute = none, budget = 0, threads = 0>" in
def kMemory : Key<"memory", "MemoryAttr", "module", "The recompute level and the memory budget">;
let initial = [{#ingot.offload<optimizer = false, gradients = false, parameters = false, }] #
              "activations = false>" in
def kOffload : Key<"offload", "OffloadAttr", "module", "What to keep in the host's memory">;
let initial = "#ingot.mesh<data = 1, expert = 1, tensor = 1>" in
def kMesh : Key<"mesh", "MeshAttr", "module", "The ranks, as a grid with named axes">;
let initial = [{#ingot.parallelism<zero = 0, sequence_parallel = false, }] #
              "native_reduction = false, bucket_bytes = 0>" in
def kParallelism : Key<"parallelism", "ParallelismAttr", "module", "How the ranks share the work">;
def kPipelining : Key<"pipelining", "PipeliningAttr", "module",
                      "The pipeline's schedule; required on several stages">;
let least = 1 in
def kNodeRanks : Key<"node_ranks", "mlir::IntegerAttr", "module",
                     "So many neighbouring ranks share a machine; without it, all do">;
let initial = "[]" in
def kMetadata : Key<"metadata", "mlir::ArrayAttr", "module", "The user's keys and values, as pairs">;
def kOwnAttention : Flag<"own_attention", "module", "No attention is left to cuDNN">;
let least = 1 in
def kLibraryHeads : Key<"library_heads", "mlir::IntegerAttr", "module",
                        "cuDNN may run attention with heads of up to this size; the GPU decides it">;

// The model.

let initial = "#ingot.steps<[]>" in
def kSteps : Key<"steps", "StepsAttr", "module", "The training steps and their parameter groups">;
let required = "entry" in
def kEntry : Key<"entry", "EntryAttr", "entry", "The entry point's phase and training step">;
let required = "argument" in
def kName : Key<"name", "mlir::StringAttr", "argument | result", "The user's name for the tensor">;
let from = "check_indices" in
def kCheck : Key<"check", "CheckAttr", "result",
                 "The result is the position of a bad index, and the next result is that index">;
def kRequirement : Key<"requirement", "mlir::StringAttr", "op",
                       "The message for a bad index of this lookup, which stands for a condition">;
def kParameter : Key<"parameter", "mlir::FlatSymbolRefAttr", "state",
                     "Required on a parameter's gradient, optimizer states and 16-bit copy">;
def kPurpose : Key<"purpose", "PurposeAttr", "state",
                   "What a report or a counter of a step holds; required on those">;
def kTrained : Flag<"trained", "state", "A step that the program lacks trains the parameter">;
let from = "frozen_weights" in
def kNf4Shape : Key<"nf4_shape", "mlir::DenseI64ArrayAttr", "state",
                    "The whole shape of a weight in NF4, whose words the state holds from pack-weights on">;
def kFp32 : Flag<"fp32", "op", "The op is in an fp32 region">;
def kRecompute : Key<"recompute", "mlir::DenseI64ArrayAttr", "op",
                     "The gradient checkpointing regions that the op is in, the outermost first">;
let from = "mark_linear", until = "quantize" in
def kQuantized : Flag<"quantized", "op", "The op is, or derives from, a matmul that takes fp8">;
let from = "autodiff" in
def kBackward : Flag<"backward", "op", "The op runs in the backward pass">;

// Sharding.

let least = 1 in
def kExperts : Key<"experts", "mlir::IntegerAttr", "state | op",
                   "Axis 0 has a part for each of this many experts">;
let until = "sort_rows" in
def kRouted : Flag<"routed", "op", "The op is an expert's, on rows that each have their own expert">;
def kUnsharded : Flag<"unsharded", "state", "ZeRO leaves the parameter and its states whole">;
def kSplitHint : Key<"split", "SplitAttr", "state", "The user's hint for tensor parallelism">;
let from = "context_parallel", until = "expand_loss" in
def kOwnRows : Flag<"own_rows", "op", "The cross-entropy has only this rank's part of a sequence">;
let from = "tensor_parallel" in
def kSharding : Key<"sharding", "ShardingAttr", "state",
                    "How the state lies on the mesh; required on several ranks">;
def kPrefetched : Flag<"prefetched", "op", "The collective starts ahead of its first user">;
def kDeferred : Flag<"deferred", "op", "The collective's users can wait, so they move later">;
let from = "cut_stages", until = "split_stages" in
def kHome : Key<"home", "mlir::IntegerAttr", "state", "The chunk whose micro-batches write the state">;
let from = "split_stages" in {
  def kHolders : Key<"holders", "mlir::DenseI64ArrayAttr", "state",
                     "The stages that hold the state; without it, all do">;
  def kModelChunk : Key<"chunk", "mlir::IntegerAttr", "entry",
                   "The function is this chunk's part of its entry point; without it, every stage runs all">;
  def kTurn : Key<"turn", "mlir::IntegerAttr", "op", "The task of its chunk in which the op runs">;
}

// The plan.

let initial = "#ingot.stage<after = frontend, simplified = false>" in
def kStage : Key<"stage", "StageAttr", "module", "How far the module has come in the pipeline">;
let initial = "[]" in
def kDecisions : Key<"decisions", "mlir::ArrayAttr", "module", "The sentences of `ingot plan`">;
let from = "choose_plan" in {
  let until = "recompute" in
  def kRerun : Flag<"rerun", "op", "The backward pass recomputes this forward op">;
  let until = "defer_tied_gradient", least = 1 in
  def kLateBase : Key<"late_base", "mlir::IntegerAttr", "op",
                      "The scatter's base is computed just before it, in this many pieces">;
  let until = "segment_scans", least = 2 in
  def kSegments : Key<"segments", "mlir::IntegerAttr", "op",
                      "The backward pass recomputes the scan in this many segments">;
  let until = "weight_copies" in
  def kKeepsCopy : Flag<"keeps_copy", "state", "The parameter's 16-bit copy becomes a state too">;
  let until = "dropout_masks" in
  def kKeepsMask : Flag<"keeps_mask", "op", "Attention's gradient reads a stored dropout mask">;
  def kRegathered : Flag<"regathered", "state", "The backward pass gathers the parameter again">;
  def kUnbatched : Flag<"unbatched", "module", "No kernel moves in order to share a launch">;
  def kUnoverlapped : Flag<"unoverlapped", "module", "Collectives stay next to their users">;
}
let from = "offload" in
def kHost : Flag<"host", "state | unfused", "The state or the results are in the host's memory">;
let from = "schedule", required = "launched" in
def kLaunch : Key<"launch", "mlir::IntegerAttr", "launched",
                  "The number of the op's launch, from 0 in each entry point">;
let from = "schedule" in
def kUntil : Key<"until", "mlir::IntegerAttr", "launched",
                 "The op runs beside the kernels, and keeps its operands' bytes up to this launch">;
let from = "memory_plan", required = "state | argument" in
def kOffset : Key<"offset", "mlir::IntegerAttr", "state | argument", "Its place in the arena">;
let from = "memory_plan", required = "producer" in
def kOffsets : Key<"offsets", "mlir::DenseI64ArrayAttr", "producer",
                   "Each result's place in the arena">;
let from = "memory_plan" in
def kSlots : Key<"slots", "mlir::DenseI64ArrayAttr", "entry",
                 "The offset and the size of the first slot of a chunk's stage">;
def kStateBytes : Bytes<"state_bytes", "The arena's bytes for state and constants">;
def kTransientBytes : Bytes<"transient_bytes", "The arena's bytes that the entry points share">;
def kHostStateBytes : Bytes<"host_state_bytes", "`state_bytes` of a GPU's host">;
def kHostTransientBytes : Bytes<"host_transient_bytes", "`transient_bytes` of a GPU's host">;

// The records as the macro INGOT_KEYS, which ir/attributes.h expands.
defvar keysMacro = "#define INGOT_KEYS(KEY) " # !interleave(!foreach(key, !instances<Key>(),
    "KEY(" # !cast<string>(key) # ", " # key.type # ", \"" # key.name # "\", " # key.allowed # ", "
    # key.required # ", Stage::" # key.from # ", "
    # !if(!empty(key.until), "std::nullopt", "Stage::" # key.until) # ", " # key.least # ", R\"("
    # key.initial # ")\")"), " ") # "\n";

#endif
