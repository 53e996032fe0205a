// The mesh of ranks, and how a tensor lies on it.

include "ir/ods/attributes.td"

def MeshAxesAttr : EnumAttr<Ingot_Dialect, MeshAxes, "mesh_axes">;

// The ranks as a grid, with a size for each of `meshAxes` (enums.td). The group along some axes is
// the ranks that differ only in those coordinates:
//
//   #ingot.mesh<data = 2, expert = 2, tensor = 2>
//   tensor: (0 1) (2 3) ...    expert: (0 2) (1 3) ...    data|expert: (0 2 4 6) (1 3 5 7)
//
// The sizes of `pipeline` and `context` may be left out if they are 1. MLIR keeps the name `context`
// for itself, so that size is `context_ranks`.
defvar meshFields = !foreach(axis, meshAxes, !if(!eq(axis, "context"), "context_ranks", axis));
def OptionalAxis : DefaultValuedParameter<"int64_t", "1"> { let parser = Count.parser; }
def MeshAttr : Ingot_Attr<"Mesh", "mesh", !dag(ins, !foreach(axis, meshAxes,
    !if(!or(!eq(axis, "pipeline"), !eq(axis, "context")), OptionalAxis, Count)), meshFields)> {
  let extraClassDeclaration = [{
    /// In the order of the axes.
    Dims sizes() const;
    /// Those of `axes` that have more than one rank.
    MeshAxes present(MeshAxes axes) const;
    RankGroup group(MeshAxes axes) const;
    int64_t ranks(MeshAxes axes = ~MeshAxes::none) const;
  }];
  let extraClassDefinition = "Dims $cppClass::sizes() const { return {" #
      !interleave(!foreach(size, meshFields, "getImpl()->" # size), ", ") # "}; }";
}

// The user's choices for the policies, as in `ingot::Sharding`.
def ParallelismAttr : Ingot_Attr<"Parallelism", "parallelism", (ins
  Count:$zero, "bool":$sequence_parallel, "bool":$native_reduction, Count:$bucket_bytes)>;

// A pipeline has `chunks` of the model on each stage. With `splits_backward`, the weights' gradients
// have a turn of their own.
def PipeliningAttr : Ingot_Attr<"Pipelining", "pipelining", (ins
  Count:$chunks, "bool":$splits_backward)>;

def AxisOrFlat : AttrParameter<"int64_t", ""> {
  let parser = [{$_parser.parseOptionalKeyword("flat") ? parseCount($_parser) : kFlat}];
  let printer = [{$_printer << (isFlat() ? "flat" : std::to_string($_self))}];
}

// One axis of a tensor, split over mesh axes. The axis consists of `segments`, such as the queries,
// keys and values of a fused projection. Each segment is padded and cut into equal parts of whole
// `unit`s, and a rank holds its part of each. A `flat` split, as in ZeRO, cuts the row of all
// elements. In a hint, `padded` allows segments that need padding. Null stands for replicated.
def SplitAttr : Ingot_Attr<"Split", "split", (ins EnumParameter<MeshAxes>:$mesh_axes,
    AxisOrFlat:$axis, ListOf<"int64_t">:$segments, Count:$unit, "bool":$padded)> {
  let builders = [AttrBuilder<(ins "MeshAxes":$axes, "int64_t":$axis,
                                   "llvm::ArrayRef<int64_t>":$segments, CArg<"int64_t", "1">:$unit),
                              "return get($_ctxt, axes, axis, segments, unit, false);">];
  let extraClassDeclaration = [{
    static constexpr int64_t kFlat = -1;
    bool isFlat() const { return getAxis() == kFlat; }
    /// The split of another axis over the same ranks, by default in the same segments.
    SplitAttr along(int64_t axis, llvm::ArrayRef<int64_t> segments = {}) const;
    /// The positions that each of `ranks` holds of a segment.
    int64_t partOf(int64_t length, int64_t ranks) const;
    bool needsPadding(MeshAttr mesh) const;
    /// The shape of a rank's part of a tensor of `shape`.
    Dims localShape(llvm::ArrayRef<int64_t> shape, MeshAttr mesh) const;
  }];
}

// How a state of the global `shape` lies on the mesh. The `splits` apply in order, and the ranks
// along the `partial` axes hold partial sums. Along all other mesh axes the state is replicated.
def ShardingAttr : Ingot_Attr<"Sharding", "sharding", (ins
  ListOf<"int64_t">:$shape, ListOf<"SplitAttr">:$splits, EnumParameter<MeshAxes>:$partial)>;
