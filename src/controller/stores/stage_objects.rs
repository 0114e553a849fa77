//! The caches of `Terraform` objects, of which there is one for each engine's kind.

use std::ops::Index;
use std::sync::Arc;

use crate::api::Engine;
use crate::controller::runtime::cache::Cache;
use crate::engine::Terraform;

/// The objects of every engine. The cache of one that is not turned on stays empty.
pub struct StageObjects {
    tofu_controller: Cache<Terraform>,
    terraform_operator: Cache<Terraform>,
}

impl StageObjects {
    /// Returns empty caches, each with the selector that `select` gives it.
    pub fn new(select: fn(Cache<Terraform>) -> Cache<Terraform>) -> Self {
        Self {
            tofu_controller: select(Cache::new(Engine::TofuController.resource())),
            terraform_operator: select(Cache::new(Engine::TerraformOperator.resource())),
        }
    }

    /// Returns each engine's cache.
    pub fn caches(&self) -> impl Iterator<Item = &Cache<Terraform>> {
        Engine::ALL.iter().map(|engine| &self[*engine])
    }

    /// Returns every object.
    pub fn all(&self) -> Vec<Arc<Terraform>> {
        self.caches().flat_map(Cache::all).collect()
    }

    /// Returns the objects with this index key.
    pub fn indexed(&self, key: &str) -> Vec<Arc<Terraform>> {
        self.caches().flat_map(|it| it.indexed(key)).collect()
    }
}

impl Index<Engine> for StageObjects {
    type Output = Cache<Terraform>;

    fn index(&self, engine: Engine) -> &Self::Output {
        match engine {
            Engine::TofuController => &self.tofu_controller,
            Engine::TerraformOperator => &self.terraform_operator,
        }
    }
}
