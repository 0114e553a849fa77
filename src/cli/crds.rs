use super::{Failure, print};

pub fn run() -> Result<(), Failure> {
    print::yaml(&crate::api::crds())
}
