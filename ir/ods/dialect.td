#ifndef INGOT_DIALECT
#define INGOT_DIALECT

include "ir/ods/keys.td"
include "mlir/IR/OpBase.td"

def Ingot_Dialect : Dialect {
  let name = "ingot";
  let cppNamespace = "::ingot::ir";
  let summary = "A training step as a dataflow graph over tensors of static shape";
  let description = [{
    Every op rounds to its result type, fused or not. Arithmetic is in f32 and i32; the 16-bit
    types appear only in casts, data movement and the operands and results of contractions. The fp8
    types appear only in casts, data movement and the operands of matmuls.
  }];
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let extraClassDeclaration = keysMacro # [{
    void addAttributeClasses();
    // Each is defined beside its ops, so that the families compile in parallel.
    void addAlongOps();
    void addAttentionOps();
    void addCollectiveOps();
    void addContractionOps();
    void addConvolutionOps();
    void addElementwiseOps();
    void addIndexingOps();
    void addMarkOps();
    void addScanOps();
    void addShapeOps();
    void addSourceOps();
    void addStageOps();
    void addStructureOps();
  }];
}

def NotEmpty : CPred<"!llvm::is_contained(llvm::cast<mlir::ShapedType>($_self).getShape(), 0)">;

class TensorOfTypes<list<Type> elements, string what>
    : RankedTensorOf<elements, [HasStaticShapePred, NotEmpty], what # " tensor">;

def IngotTensor : TensorOfTypes<[F32, BF16, F16, F8E4M3FN, F8E5M2, I32, I1], "static non-empty">;
def FloatTensor : TensorOfTypes<[F32, BF16, F16], "floating-point">;
def FactorTensor : TensorOfTypes<[F32, BF16, F16, F8E4M3FN, F8E5M2], "floating-point or fp8">;
def NumberTensor : TensorOfTypes<[F32, I32], "f32 or i32">;
def RealTensor : TensorOfTypes<[F32], "f32">;
def IntTensor : TensorOfTypes<[I32], "i32">;
def BitsTensor : TensorOfTypes<[I32, I1], "i32 or boolean">;
def BoolTensor : TensorOfTypes<[I1], "boolean">;

class Ingot_Op<string mnemonic, list<Trait> traits = []> : Op<Ingot_Dialect, mnemonic, traits>;

#endif
