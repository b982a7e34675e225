//! The validation of a `hostSelector`.

use schemars::Schema;
use serde_json::json;

pub fn selector_rules(schema: &mut Schema) {
    if let Some(expressions) = schema.pointer_mut("/properties/matchExpressions") {
        expressions["maxItems"] = 64.into();
        expressions["items"]["properties"]["operator"]["enum"] = json!(["In", "NotIn", "Exists", "DoesNotExist"]);
        expressions["items"]["x-kubernetes-validations"] = json!([{
            "rule": "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
            "message": "In and NotIn need values; Exists and DoesNotExist take none",
        }]);
    }
}
